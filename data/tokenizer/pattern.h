/* Things to look for in text: a string, a regular expression, or a kind of character. */
#pragma once

#include "base/json.h"
#include "data/tokenizer/text.h"

typedef struct Pattern Pattern;
typedef bool CharacterTest(uint32_t character);

/* One thread's working memory. Start from {0}. */
typedef struct {
    void *match_data;
    VECTOR(uint8_t) symbols;
} PatternScratch;

Pattern *pattern_string(const char *text); /* not empty */
Pattern *pattern_character(CharacterTest *test);
Pattern *pattern_regex(const char *source, Error *err);
Pattern *pattern_read(const Json *json, Error *err); /* {"String": ...} or {"Regex": ...} */
void pattern_free(Pattern *pattern);

/* Sets `matches`, none of which is empty. Only a regular expression can fail, by backtracking. */
bool pattern_find_all(const Pattern *pattern, Text text, PatternScratch *scratch, Spans *matches,
                      Error *err);
void pattern_scratch_free(PatternScratch *scratch);
