/* One pass over an expression: operators are copied, and all that matches a character becomes a
 * set of symbols. PCRE2 checks the structure afterwards. */
#include "data/tokenizer/regex_syntax.h"

#include <ctype.h>
#include <string.h>

enum { NEXT_LINE = 0x85, LONG_S = 0x17f, KELVIN_SIGN = 0x212a, MAX_GROUP_DEPTH = 32 };

typedef struct {
    bool has[256];
} SymbolSet;

typedef struct {
    const char *at;
    const Alphabet *alphabet;
    Buffer *out;
    int depth;
    bool caseless[MAX_GROUP_DEPTH];
} Translation;

uint8_t alphabet_symbol(const Alphabet *alphabet, uint32_t character) {
    if (character < FIRST_CATEGORY_SYMBOL) return (uint8_t)character;
    for (unsigned i = 0; i < alphabet->named_count; i++)
        if (alphabet->named[i] == character) return (uint8_t)(FIRST_NAMED_SYMBOL + i);
    return (uint8_t)(FIRST_CATEGORY_SYMBOL + (unicode_properties(character) & UNICODE_CATEGORY));
}

static bool choose_alphabet(const char *source, Alphabet *alphabet) {
    /* A space outside the Z categories, and the two letters that fold to ASCII. */
    *alphabet = (Alphabet){{NEXT_LINE, LONG_S, KELVIN_SIGN}, 3};
    for (const char *at = source; *at; at += utf8_width(*at)) {
        uint8_t symbol = alphabet_symbol(alphabet, utf8_read(at));
        if (symbol < FIRST_CATEGORY_SYMBOL || symbol >= FIRST_NAMED_SYMBOL) continue;
        if (alphabet->named_count == COUNT_OF(alphabet->named)) return false;
        alphabet->named[alphabet->named_count++] = utf8_read(at);
    }
    return true;
}

static const char *category_name(const Alphabet *alphabet, unsigned symbol) {
    size_t category = symbol - FIRST_CATEGORY_SYMBOL;
    if (symbol < FIRST_CATEGORY_SYMBOL) category = unicode_properties(symbol);
    if (symbol >= FIRST_NAMED_SYMBOL)
        category = unicode_properties(alphabet->named[symbol - FIRST_NAMED_SYMBOL]);
    return &UNICODE_CATEGORY_NAMES[2 * (category & UNICODE_CATEGORY)];
}

/* `name` is a category, or the first letter of several. False if it is neither. */
static bool add_category(const Translation *t, const char *name, size_t length, SymbolSet *set) {
    bool known = false;
    for (unsigned symbol = 0; symbol < 256; symbol++)
        if (strncmp(category_name(t->alphabet, symbol), name, length) == 0)
            known = set->has[symbol] = true;
    return known;
}

static void add_spaces(const Translation *t, SymbolSet *set) {
    add_category(t, "Z", 1, set);
    for (unsigned symbol = '\t'; symbol <= '\r'; symbol++) set->has[symbol] = true;
    set->has[alphabet_symbol(t->alphabet, NEXT_LINE)] = true;
}

static void add_other_cases(const Translation *t, SymbolSet *set) {
    for (unsigned lower = 'a', upper = 'A'; lower <= 'z'; lower++, upper++)
        set->has[lower] = set->has[upper] = set->has[lower] || set->has[upper];
    set->has[alphabet_symbol(t->alphabet, LONG_S)] |= set->has['s'];
    set->has[alphabet_symbol(t->alphabet, KELVIN_SIGN)] |= set->has['k'];
}

static bool take(Translation *t, const char *text) {
    if (strncmp(t->at, text, strlen(text)) != 0) return false;
    t->at += strlen(text);
    return true;
}

static bool take_category(Translation *t, SymbolSet *set) {
    size_t length = strcspn(t->at, "}");
    if (length < 1 || length > 2 || !t->at[length] || t->caseless[t->depth]) return false;
    t->at += length + 1;
    return add_category(t, t->at - length - 1, length, set);
}

static bool at_named_set(const Translation *t) {
    return t->at[0] == '\\' && t->at[1] && strchr("sSdDpP", t->at[1]);
}

/* \s, \d, \p{..}, or in capitals their opposites. */
static bool take_named_set(Translation *t, SymbolSet *set) {
    char letter = t->at[1];
    t->at += 2;
    SymbolSet named = {0};
    if (letter == 's' || letter == 'S')
        add_spaces(t, &named);
    else if (letter == 'd' || letter == 'D')
        add_category(t, "Nd", 2, &named);
    else if (!take(t, "{") || !take_category(t, &named))
        return false;
    bool opposite = letter <= 'Z';
    for (unsigned symbol = 0; symbol < 256; symbol++)
        set->has[symbol] |= named.has[symbol] != opposite;
    return true;
}

static bool take_character(Translation *t, uint8_t *symbol) {
    static const char controls[] = "tnvfr"; /* in ASCII's order */
    bool escaped = take(t, "\\");
    if (!*t->at) return false;
    uint32_t character = utf8_read(t->at);
    t->at += utf8_width(*t->at);
    if (character >= 0x80 && t->caseless[t->depth]) return false;
    if (escaped && character < 0x80 && isalnum((int)character)) {
        const char *control = strchr(controls, (int)character);
        if (!control) return false;
        character = '\t' + (uint32_t)(control - controls);
    }
    *symbol = alphabet_symbol(t->alphabet, character);
    return true;
}

static bool take_class_member(Translation *t, SymbolSet *set) {
    if (*t->at == '[' || take(t, "&&")) return false;
    if (at_named_set(t)) return take_named_set(t, set);
    uint8_t first, last;
    if (!take_character(t, &first)) return false;
    last = first;
    if (t->at[0] == '-' && t->at[1] != ']') {
        t->at++;
        if (!take_character(t, &last) || last < first || last >= 0x80) return false;
    }
    for (unsigned symbol = first; symbol <= last; symbol++) set->has[symbol] = true;
    return true;
}

/* Oniguruma lets one character, such as ß or ﬁ, match these when case is ignored. */
static bool at_ligature(const Translation *t) {
    static const char *const pairs[] = {"ss", "st", "ff", "fi", "fl"};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (strncasecmp(t->at, pairs[i], 2) == 0) return true;
    return false;
}

static bool take_set(Translation *t, SymbolSet *set, bool *negated) {
    if (take(t, "[")) {
        *negated = take(t, "^");
        do {
            if (!take_class_member(t, set)) return false;
        } while (!take(t, "]"));
        return true;
    }
    if (take(t, ".")) return *negated = set->has['\n'] = true;
    if (at_named_set(t)) return take_named_set(t, set);
    if (t->caseless[t->depth] && at_ligature(t)) return false;
    uint8_t symbol;
    return take_character(t, &symbol) && (set->has[symbol] = true);
}

static bool translate_set(Translation *t) {
    SymbolSet set = {0};
    bool negated = false;
    if (!take_set(t, &set, &negated)) return false;
    if (t->caseless[t->depth]) add_other_cases(t, &set);
    buffer_puts(t->out, negated ? "[^" : "[");
    for (unsigned symbol = 0; symbol < 256; symbol++)
        if (set.has[symbol]) buffer_printf(t->out, "\\x%02x", symbol);
    buffer_putc(t->out, ']');
    return true;
}

static bool copy(Translation *t, const char *text) {
    if (!take(t, text)) return false;
    buffer_puts(t->out, text);
    return true;
}

static bool translate_group_start(Translation *t) {
    if (++t->depth == MAX_GROUP_DEPTH) return false;
    t->caseless[t->depth] = t->caseless[t->depth - 1];
    if (copy(t, "(?=") || copy(t, "(?!") || copy(t, "(?<=") || copy(t, "(?<!") || copy(t, "(?>"))
        return true;
    buffer_puts(t->out, "(?:");
    if (take(t, "(?i:")) return t->caseless[t->depth] = true;
    return take(t, "(?:") || (take(t, "(") && *t->at != '?');
}

/* {n}, {n,} or {n,m}. The libraries read a following + or ? differently. */
static bool translate_count(Translation *t) {
    static const char digits[] = "0123456789";
    size_t length = 1 + strspn(t->at + 1, digits);
    if (length == 1) return false;
    if (t->at[length] == ',') length += 1 + strspn(t->at + length + 1, digits);
    if (t->at[length++] != '}') return false;
    buffer_append(t->out, t->at, length);
    t->at += length;
    return *t->at != '+' && *t->at != '?';
}

static bool translate_next(Translation *t) {
    switch (*t->at) {
    case '(': return translate_group_start(t);
    case ')': return t->depth-- > 0 && copy(t, ")");
    case '{': return translate_count(t);
    case '^':
    case '$': return false;
    default:
        return copy(t, "|") || copy(t, "?") || copy(t, "*") || copy(t, "+") || copy(t, "\\A") ||
               copy(t, "\\z") || translate_set(t);
    }
}

bool regex_translate(const char *source, Alphabet *alphabet, Buffer *out, Error *err) {
    if (strlen(source) > REGEX_MAX_BYTES)
        return refuse(err, "the regular expression is over the limit of %d bytes", REGEX_MAX_BYTES);
    if (!choose_alphabet(source, alphabet))
        return refuse(err, "the regular expression names more than %zu characters outside ASCII",
                      COUNT_OF(alphabet->named) - 3);
    Translation t = {.at = source, .alphabet = alphabet, .out = out};
    while (*t.at) {
        const char *start = t.at;
        if (!translate_next(&t))
            return refuse(err, "regular expression syntax is not supported at `%.24s`", start);
    }
    return true;
}
