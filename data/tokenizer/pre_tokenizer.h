/* The second stage: cuts normalised text into words, which no token may cross. */
#pragma once

#include "data/tokenizer/pattern.h"
#include "data/tokenizer/stage.h"

typedef enum { PREFIX_NEVER, PREFIX_FIRST, PREFIX_ALWAYS } PrefixScheme;

typedef enum {
    MATCH_ISOLATED,
    MATCH_REMOVED,
    MATCH_CONTIGUOUS,
    MATCH_MERGED_WITH_PREVIOUS,
    MATCH_MERGED_WITH_NEXT,
} MatchBehavior;

/* Every pre-tokenizer comes down to this: spell the spaces, put one in front, cut at a pattern. */
typedef struct {
    StepText space;      /* empty to leave spaces alone */
    PrefixScheme prefix; /* which pieces get a space in front, unless they have one */
    Pattern *pattern;    /* NULL not to cut */
    MatchBehavior behavior;
    bool invert;
} PreTokenizerStep;

typedef struct {
    PreTokenizerStep steps[STAGE_MAX_STEPS];
    size_t count;
    bool byte_level; /* the model is to read words as bytes, not as characters */
} PreTokenizer;

/* One thread's working memory. Start from {0}. */
typedef struct {
    TextWriter writers[STAGE_MAX_STEPS];
    Spans matches[STAGE_MAX_STEPS];
    PatternScratch pattern;
} PreTokenizerScratch;

typedef void WordSink(void *context, Text word);

bool pre_tokenizer_read(PreTokenizer *pre, const Json *definition, Error *err);
bool metaspace_read(const Json *step, StepText *space, PrefixScheme *prefix, Error *err);
void pre_tokenizer_free(PreTokenizer *pre);

/* Hands `emit` each word in turn. None is empty. */
bool pre_tokenize(const PreTokenizer *pre, Text text, PreTokenizerScratch *scratch, WordSink *emit,
                  void *context, Error *err);
void pre_tokenizer_scratch_free(PreTokenizerScratch *scratch);
