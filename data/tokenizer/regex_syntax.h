/* The reference's regular expressions (Oniguruma's syntax), rewritten for PCRE2.
 *
 * The two libraries disagree on \s and on case folding, and each release knows another edition of
 * Unicode. So PCRE2 never sees Unicode: each character of the text becomes a one-byte symbol, and
 * each class in the expression a set of symbols. ASCII stands for itself, a character that the
 * expression can single out has a symbol of its own, and any other shares its category's. */
#pragma once

#include "base/error.h"
#include "data/tokenizer/unicode.h"

enum {
    REGEX_MAX_BYTES = 4096,
    FIRST_CATEGORY_SYMBOL = 0x80,
    FIRST_NAMED_SYMBOL = FIRST_CATEGORY_SYMBOL + UNICODE_CATEGORIES,
};

typedef struct {
    uint32_t named[256 - FIRST_NAMED_SYMBOL];
    unsigned named_count;
} Alphabet;

uint8_t alphabet_symbol(const Alphabet *alphabet, uint32_t character);

/* Appends the expression over symbols to `out`. Syntax that is not known to mean the same in both
 * libraries is refused. */
bool regex_translate(const char *source, Alphabet *alphabet, Buffer *out, Error *err);
