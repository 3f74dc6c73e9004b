/* The third stage: byte-pair encoding of one word. */
#pragma once

#include <stdatomic.h>

#include "data/tokenizer/pair_map.h"
#include "data/tokenizer/text.h"
#include "data/tokenizer/tokenizer.h"
#include "data/tokenizer/vocab.h"

typedef struct {
    const Vocab *vocab;
    int32_t size;   /* ids from here on are added tokens, which the model never produces */
    PairMap merges; /* (left, right) -> (rank, joined) */
    bool byte_level, ignore_merges, fuse_unknown;
    int32_t unknown;
    int32_t byte_tokens[256];     /* for a byte-level byte, or an ASCII character */
    int32_t fallback_tokens[256]; /* <0x00> to <0xFF> */
    bool cut_before_marks;        /* no merge joins a word's end to the ▁ that starts the next */
    /* For each token, whether merging its text is known to give that token. Most words are one
     * token, so this spares most merging. Threads may race to set it; they write the same value. */
    atomic_bool *merges_to_itself;
} Bpe;

typedef struct BpeSymbol BpeSymbol;

/* One thread's working memory. Start from {0}. */
typedef struct {
    VECTOR(BpeSymbol) symbols;
    VECTOR(uint64_t) queue;
    VECTOR(char) spelling;
} BpeScratch;

/* Takes over `merges`, even when it fails. `vocab` holds no added tokens yet. */
bool bpe_read(Bpe *bpe, const Json *model, const Vocab *vocab, PairMap *merges, bool byte_level,
              Error *err);
void bpe_free(Bpe *bpe);

void bpe_encode(const Bpe *bpe, Text word, BpeScratch *scratch, Tokens *out);
void bpe_scratch_free(BpeScratch *scratch);
