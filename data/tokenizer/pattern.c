/* Searching. Regular expressions run in PCRE2 over the symbols of regex_syntax.h. */
#include "data/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

#include "data/tokenizer/regex_syntax.h"
#include "data/tokenizer/stage.h"

/* Enough to back out of the longest run that a text can hold, and no more. */
enum { MATCH_LIMIT = 1 << 28 };

struct Pattern {
    char *string;
    CharacterTest *test;
    pcre2_code *regex;
    pcre2_match_context *limits;
    Alphabet alphabet;
};

Pattern *pattern_string(const char *text) {
    Pattern *pattern = NEW(Pattern);
    pattern->string = xstrdup(text);
    return pattern;
}

Pattern *pattern_character(CharacterTest *test) {
    Pattern *pattern = NEW(Pattern);
    pattern->test = test;
    return pattern;
}

static bool refuse_with_pcre2(Error *err, const char *problem, int code) {
    PCRE2_UCHAR reason[256];
    pcre2_get_error_message(code, reason, sizeof reason);
    return refuse(err, "%s (%s)", problem, (const char *)reason);
}

static bool compile(Pattern *pattern, const char *source, Error *err) {
    int code;
    PCRE2_SIZE offset;
    pattern->regex = pcre2_compile((PCRE2_SPTR)source, strlen(source), 0, &code, &offset, NULL);
    if (!pattern->regex) return refuse_with_pcre2(err, "not a regular expression", code);
    uint32_t matches_empty = 0;
    pcre2_pattern_info(pattern->regex, PCRE2_INFO_MATCHEMPTY, &matches_empty);
    if (matches_empty)
        return refuse(err, "a regular expression that can match no characters is not supported");
    pcre2_jit_compile(pattern->regex, PCRE2_JIT_COMPLETE); /* where that fails it is interpreted */
    pattern->limits = pcre2_match_context_create(NULL);
    if (!pattern->limits) fatal("out of host memory");
    pcre2_set_match_limit(pattern->limits, MATCH_LIMIT);
    return true;
}

Pattern *pattern_regex(const char *source, Error *err) {
    Pattern *pattern = NEW(Pattern);
    Buffer translated = {0};
    bool ok = regex_translate(source, &pattern->alphabet, &translated, err) &&
              compile(pattern, buffer_text(&translated), err);
    buffer_free(&translated);
    if (ok) return pattern;
    pattern_free(pattern);
    return NULL;
}

Pattern *pattern_read(const Json *json, Error *err) {
    const char *regex = stage_text(json, "Regex"), *string = stage_text(json, "String");
    if (regex) return pattern_regex(regex, err);
    if (string && *string) return pattern_string(string);
    (void)refuse(err, "\"pattern\" must hold a \"String\" or a \"Regex\"");
    return NULL;
}

void pattern_free(Pattern *pattern) {
    if (!pattern) return;
    free(pattern->string);
    pcre2_code_free(pattern->regex);
    pcre2_match_context_free(pattern->limits);
    free(pattern);
}

static void find_strings(const char *string, Text text, Spans *matches) {
    uint32_t length = (uint32_t)strlen(string), at = 0;
    for (const char *found; (found = memmem(text.bytes + at, text.length - at, string, length));) {
        at = (uint32_t)(found - text.bytes) + length;
        vector_push(matches, (Span){at - length, at});
    }
}

static void find_characters(CharacterTest *test, Text text, Spans *matches) {
    for (uint32_t at = 0, end; at < text.length; at = end) {
        end = at + utf8_width(text.bytes[at]);
        if (test(utf8_read(text.bytes + at))) vector_push(matches, (Span){at, end});
    }
}

static void write_symbols(const Alphabet *alphabet, Text text, PatternScratch *scratch) {
    vector_reserve(&scratch->symbols, text.length + 1);
    uint8_t *symbols = scratch->symbols.items;
    size_t count = 0;
    for (uint32_t at = 0; at < text.length; at += utf8_width(text.bytes[at])) {
        uint32_t character = utf8_read(text.bytes + at);
        symbols[count++] = character < 0x80 ? character : alphabet_symbol(alphabet, character);
    }
    scratch->symbols.count = count;
}

static void count_in_bytes(Text text, Spans *matches) {
    uint32_t character = 0, byte = 0;
    for (size_t i = 0; i < matches->count; i++) {
        Span *match = &matches->items[i];
        for (; character < match->start; character++) byte += utf8_width(text.bytes[byte]);
        match->start = byte;
        for (; character < match->end; character++) byte += utf8_width(text.bytes[byte]);
        match->end = byte;
    }
}

static bool find_regex(const Pattern *pattern, Text text, PatternScratch *scratch, Spans *matches,
                       Error *err) {
    if (!scratch->match_data) scratch->match_data = pcre2_match_data_create(1, NULL);
    if (!scratch->match_data) fatal("out of host memory");
    write_symbols(&pattern->alphabet, text, scratch);
    const PCRE2_SIZE *found = pcre2_get_ovector_pointer(scratch->match_data);
    for (size_t at = 0; at < scratch->symbols.count; at = found[1]) {
        int result = pcre2_match(pattern->regex, scratch->symbols.items, scratch->symbols.count, at,
                                 0, scratch->match_data, pattern->limits);
        if (result == PCRE2_ERROR_NOMATCH) break;
        if (result < 0)
            return refuse_with_pcre2(err, "the tokenizer's regular expression gave up", result);
        vector_push(matches, (Span){(uint32_t)found[0], (uint32_t)found[1]});
    }
    if (scratch->symbols.count != text.length) count_in_bytes(text, matches);
    return true;
}

bool pattern_find_all(const Pattern *pattern, Text text, PatternScratch *scratch, Spans *matches,
                      Error *err) {
    matches->count = 0;
    if (pattern->regex) return find_regex(pattern, text, scratch, matches, err);
    if (pattern->string)
        find_strings(pattern->string, text, matches);
    else
        find_characters(pattern->test, text, matches);
    return true;
}

void pattern_scratch_free(PatternScratch *scratch) {
    pcre2_match_data_free(scratch->match_data);
    free(scratch->symbols.items);
}
