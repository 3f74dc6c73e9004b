/* Settles which tokens are added, and which play a role such as "eos_token". Four files may speak
 * of them; this follows the order in which transformers 5 listens. */
#pragma once

#include "data/tokenizer/tokenizer_class.h"
#include "data/tokenizer/vocab.h"

/* Adds the tokens to `vocab`, and each role's text to the object `roles`. */
bool special_tokens_read(const Folder *folder, const Json *definition, const TokenizerClass *class,
                         Vocab *vocab, Json *roles, Error *err);

/* An added token as the files write it, without its id. */
Json *special_token_describe(const Vocab *vocab, int32_t id);

/* Whether the config's extra_special_tokens have names. Its additional_special_tokens are then only
 * a fallback for those of special_tokens_map.json. */
bool special_tokens_has_named_extras(const Folder *folder);
