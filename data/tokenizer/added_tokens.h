/* Finds added tokens in text: the leftmost, and of those that start there the longest. */
#pragma once

#include "data/tokenizer/pair_map.h"
#include "data/tokenizer/text.h"
#include "data/tokenizer/vocab.h"

enum { ADDED_TOKEN_MAX_BYTES = 1024, ADDED_TOKENS_MAX = 1 << 16 };

/* Start from {0}. */
typedef struct {
    PairMap edges; /* (node, byte) -> (child, the token that ends there); the root is node 0 */
    bool first_bytes[256];
} TokenTrie;

void trie_insert(TokenTrie *trie, Text text, int32_t id);
void trie_free(TokenTrie *trie);

/* Set the first three and leave the rest 0. */
typedef struct {
    const TokenTrie *trie;
    const Vocab *vocab;
    Text text;
    uint32_t searched;   /* the next match starts here or later */
    uint32_t taken;      /* the end of the last token, with the spaces that it took */
    uint32_t spaces_end; /* of the last run of spaces, so that no run is walked twice */
} AddedTokenSearch;

/* The plain text up to a token, and the token. */
typedef struct {
    Text before;
    int32_t id; /* NO_TOKEN at the end of the text */
    Span origin;
} AddedTokenMatch;

AddedTokenMatch added_token_next(AddedTokenSearch *search);
