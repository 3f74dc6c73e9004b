/* The last stage: the tokens that go around a text, such as a BOS. */
#pragma once

#include "data/tokenizer/stage.h"
#include "data/tokenizer/vocab.h"

typedef VECTOR(int32_t) Ids;

typedef struct {
    Ids before, after;
} PostProcessor;

/* Every id must be below `vocab_size`. */
bool post_processor_read(PostProcessor *post, const Json *definition, int32_t vocab_size,
                         Error *err);
void post_processor_free(PostProcessor *post);
