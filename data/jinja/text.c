/* Code points, their classes, and searching, stripping and recasing by Python's rules. */
#include "data/jinja/text.h"

#include <utf8proc.h>

enum { REPLACEMENT = 0xfffd, SHARP_S = 0xdf, DOTTED_I = 0x130, SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2 };
enum { IOTA = 0x3b9, IOTA_SUBSCRIPT = 0x345, MAX_FOLDED = 4 };

typedef struct {
    int32_t first, last;
} CharRange;

static bool continues(char byte) {
    return (byte & 0xc0) == 0x80;
}

int32_t py_next_char(Str text, size_t *at) {
    size_t start = (*at)++;
    while (*at < text.length && continues(text.bytes[*at])) ++*at;
    const uint8_t *bytes = (const uint8_t *)text.bytes + start;
    if (bytes[0] < 0x80) return bytes[0];
    int32_t c;
    return utf8proc_iterate(bytes, (utf8proc_ssize_t)(*at - start), &c) > 0 ? c : REPLACEMENT;
}

int32_t py_previous_char(Str text, size_t *at) {
    do --*at;
    while (*at > 0 && continues(text.bytes[*at]));
    size_t start = *at;
    return py_next_char(text, &start);
}

void py_build_char(Builder *out, int32_t c) {
    uint8_t bytes[4];
    size_t length = (size_t)utf8proc_encode_char(c, bytes);
    build(out, (Str){(const char *)bytes, length});
}

int64_t py_char_count(Str text) {
    int64_t count = text.length > 0;
    for (size_t i = 1; i < text.length; i++) count += !continues(text.bytes[i]);
    return count;
}

size_t py_char_offset(Str text, int64_t index) {
    if (index <= 0) return 0;
    for (size_t i = 1; i < text.length; i++)
        if (!continues(text.bytes[i]) && --index == 0) return i;
    return text.length;
}

/* Classes */

static bool in_ranges(int32_t c, const CharRange *ranges, size_t count) {
    for (size_t i = 0; i < count && ranges[i].first <= c; i++)
        if (c <= ranges[i].last) return true;
    return false;
}

static bool in_categories(int32_t c, utf8proc_category_t first, utf8proc_category_t last) {
    utf8proc_category_t category = utf8proc_category(c);
    return category >= first && category <= last;
}

bool py_is_space(int32_t c) {
    if (c < 0x80) return (c >= '\t' && c <= '\r') || (c >= 0x1c && c <= ' ');
    return c == 0x85 || in_categories(c, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool py_is_alpha(int32_t c) {
    return in_categories(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool py_is_alnum(int32_t c) {
    return py_is_alpha(c) || in_categories(c, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool py_is_lower(int32_t c) {
    static const CharRange other_lowercase[] = {
        {0xaa, 0xaa},     {0xba, 0xba},     {0x2b0, 0x2b8},   {0x2c0, 0x2c1},   {0x2e0, 0x2e4},
        {0x345, 0x345},   {0x37a, 0x37a},   {0x1d2c, 0x1d6a}, {0x1d78, 0x1d78}, {0x1d9b, 0x1dbf},
        {0x2071, 0x2071}, {0x207f, 0x207f}, {0x2090, 0x209c}, {0x2170, 0x217f}, {0x24d0, 0x24e9},
        {0x2c7c, 0x2c7d}, {0xa69c, 0xa69d}, {0xa770, 0xa770}, {0xa7f8, 0xa7f9}, {0xab5c, 0xab5f}};
    return utf8proc_category(c) == UTF8PROC_CATEGORY_LL ||
           in_ranges(c, other_lowercase, COUNT_OF(other_lowercase));
}

bool py_is_upper(int32_t c) {
    static const CharRange other_uppercase[] = {{0x2160, 0x216f},
                                                {0x24b6, 0x24cf},
                                                {0x1f130, 0x1f149},
                                                {0x1f150, 0x1f169},
                                                {0x1f170, 0x1f189}};
    return utf8proc_category(c) == UTF8PROC_CATEGORY_LU ||
           in_ranges(c, other_uppercase, COUNT_OF(other_uppercase));
}

bool py_is_cased(int32_t c) {
    return py_is_lower(c) || py_is_upper(c) || utf8proc_category(c) == UTF8PROC_CATEGORY_LT;
}

static bool is_case_ignorable(int32_t c) {
    static const CharRange inside_words[] = {
        {'\'', '\''},     {'.', '.'},       {':', ':'},       {0xb7, 0xb7},
        {0x387, 0x387},   {0x55f, 0x55f},   {0x5f4, 0x5f4},   {0x2018, 0x2019},
        {0x2024, 0x2024}, {0x2027, 0x2027}, {0xfe13, 0xfe13}, {0xfe52, 0xfe52},
        {0xfe55, 0xfe55}, {0xff07, 0xff07}, {0xff0e, 0xff0e}, {0xff1a, 0xff1a}};
    switch (utf8proc_category(c)) {
    case UTF8PROC_CATEGORY_MN:
    case UTF8PROC_CATEGORY_ME:
    case UTF8PROC_CATEGORY_CF:
    case UTF8PROC_CATEGORY_LM:
    case UTF8PROC_CATEGORY_SK: return true;
    default: return in_ranges(c, inside_words, COUNT_OF(inside_words));
    }
}

bool py_is_printable(int32_t c) {
    return c == ' ' || in_categories(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

/* Unicode keeps each script's digits together, from zero to nine. */
int py_decimal_value(int32_t c) {
    int32_t before = c;
    while (utf8proc_category(before) == UTF8PROC_CATEGORY_ND) before--;
    return (c - before - 1) % 10;
}

/* Searching */

size_t py_find(Str text, Str part, size_t from) {
    const char *found = memmem(text.bytes + from, text.length - from, part.bytes, part.length);
    return found ? (size_t)(found - text.bytes) : NOT_FOUND;
}

size_t py_find_last(Run *run, Str text, Str part) {
    for (size_t end = text.length + 1; end-- > part.length;) {
        run_scan(run, part.length);
        if (str_ends(str_part(text, 0, end), part)) return end - part.length;
    }
    return NOT_FOUND;
}

static bool is_stripped(Run *run, int32_t c, Str encoded, const Str *chars) {
    if (!chars) return py_is_space(c);
    run_scan(run, chars->length);
    return py_find(*chars, encoded, 0) != NOT_FOUND;
}

static Str strip(Run *run, Str text, const Str *chars, StripSides sides) {
    while (sides & STRIP_LEFT && text.length) {
        size_t at = 0;
        int32_t c = py_next_char(text, &at);
        if (!is_stripped(run, c, str_part(text, 0, at), chars)) break;
        text = str_from(text, at);
    }
    while (sides & STRIP_RIGHT && text.length) {
        size_t at = text.length;
        int32_t c = py_previous_char(text, &at);
        if (!is_stripped(run, c, str_from(text, at), chars)) break;
        text.length = at;
    }
    return text;
}

Str py_strip_space(Str text, StripSides sides) {
    return strip(NULL, text, NULL, sides);
}

Str py_strip_chars(Run *run, Str text, Str chars, StripSides sides) {
    return strip(run, text, &chars, sides);
}

Str py_replace(Run *run, Str text, Str old, Str replacement, int64_t limit) {
    Builder out = {.run = run};
    size_t copied = 0, from = 0;
    for (int64_t done = 0; done != limit; done++) {
        size_t found = py_find(text, old, from);
        if (found == NOT_FOUND) break;
        run_spend(run, 1);
        build(&out, str_part(text, copied, found));
        build(&out, replacement);
        from = copied = found + old.length;
        if (from == text.length) break;
        if (!old.length) py_next_char(text, &from);
    }
    if (!copied && !out.length) return text;
    build(&out, str_from(text, copied));
    return built(&out);
}

Str py_take_line(Str *rest, bool keep_end) {
    Str text = *rest;
    size_t end = 0, next = 0;
    for (; end < text.length; end = next) {
        int32_t c = py_next_char(text, &next);
        if (c == '\r' && str_at(text, next) == '\n') next++;
        if ((c >= '\n' && c <= '\r') || (c >= 0x1c && c <= 0x1e) || c == 0x85 || c == 0x2028 ||
            c == 0x2029)
            break;
    }
    *rest = str_from(text, next);
    return str_part(text, 0, keep_end ? next : end);
}

Str py_escape_html(Run *run, Str text) {
    Builder out = {.run = run};
    for (size_t i = 0; i < text.length; i++) {
        switch (text.bytes[i]) {
        case '&': build(&out, STR("&amp;")); break;
        case '<': build(&out, STR("&lt;")); break;
        case '>': build(&out, STR("&gt;")); break;
        case '"': build(&out, STR("&#34;")); break;
        case '\'': build(&out, STR("&#39;")); break;
        default: build_byte(&out, text.bytes[i]);
        }
    }
    return built(&out);
}

/* Case. utf8proc maps one letter to one; the letters that become several (ß, ligatures, Greek with
 * accents) are those whose case folding does, so their capitals are made from that. */

static int fold(int32_t c, int32_t folded[MAX_FOLDED]) {
    int boundary = 0;
    return (int)utf8proc_decompose_char(c, folded, MAX_FOLDED, UTF8PROC_CASEFOLD, &boundary);
}

static void build_folded(Builder *out, int32_t c) {
    int32_t folded[MAX_FOLDED];
    for (int i = 0, count = fold(c, folded); i < count; i++) py_build_char(out, folded[i]);
}

static void build_upper(Builder *out, int32_t c) {
    int32_t folded[MAX_FOLDED];
    int count = py_is_upper(c) ? 1 : fold(c, folded);
    if (count == 1) folded[0] = c;
    for (int i = 0; i < count; i++) py_build_char(out, utf8proc_toupper(folded[i]));
}

static void build_title(Builder *out, int32_t c) {
    int32_t folded[MAX_FOLDED], title = utf8proc_totitle(c);
    int count = py_is_lower(c) && (title == c || c == SHARP_S) ? fold(c, folded) : 1;
    if (count == 1) {
        py_build_char(out, title);
        return;
    }
    bool begun = false;
    for (int i = 0; i < count; i++) {
        if (!begun) py_build_char(out, utf8proc_totitle(folded[i]));
        if (begun) py_build_char(out, folded[i] == IOTA ? IOTA_SUBSCRIPT : folded[i]);
        begun |= py_is_cased(folded[i]);
    }
}

static bool ends_word(Str text, size_t start, size_t end) {
    int32_t before = '.', after = '.';
    while (start > 0 && is_case_ignorable(before)) before = py_previous_char(text, &start);
    while (end < text.length && is_case_ignorable(after)) after = py_next_char(text, &end);
    return !is_case_ignorable(before) && py_is_cased(before) &&
           (is_case_ignorable(after) || !py_is_cased(after));
}

static void build_lower(Builder *out, int32_t c, Str text, size_t start, size_t end) {
    if (c == DOTTED_I)
        build_folded(out, c);
    else
        py_build_char(out, c == SIGMA && ends_word(text, start, end) ? FINAL_SIGMA
                                                                     : utf8proc_tolower(c));
}

Str py_recase(Run *run, Str text, Casing casing) {
    run_spend(run, text.length / 4);
    Builder out = {.run = run};
    bool in_word = false;
    for (size_t start = 0, end = 0; start < text.length; start = end) {
        int32_t c = py_next_char(text, &end);
        if (casing == CASE_FOLD)
            build_folded(&out, c);
        else if (casing == CASE_UPPER || (casing == CASE_SWAP && py_is_lower(c)))
            build_upper(&out, c);
        else if (casing == CASE_SWAP && !py_is_upper(c))
            py_build_char(&out, c);
        else if ((casing == CASE_CAPITALIZE && start == 0) || (casing == CASE_TITLE && !in_word))
            build_title(&out, c);
        else
            build_lower(&out, c, text, start, end);
        in_word = casing == CASE_TITLE && py_is_cased(c);
    }
    return built(&out);
}
