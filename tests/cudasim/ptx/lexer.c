#include "tests/cudasim/ptx/lexer.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/floats.h"
#include "tests/cudasim/gpu/machine.h"

static const char *skip_blanks(const char *at) {
    for (;;) {
        while (isspace((unsigned char)*at)) at++;
        if (at[0] == '/' && at[1] == '/') {
            at = strchrnul(at, '\n');
        } else if (at[0] == '/' && at[1] == '*') {
            const char *end = strstr(at, "*/");
            at = end ? end + 2 : strchr(at, '\0');
        } else {
            return at;
        }
    }
}

static const char *word_end(const char *at) {
    for (;;) {
        if (isalnum((unsigned char)*at) || *at == '_' || *at == '$' || *at == '%' || *at == '.')
            at++;
        else if (at[0] == ':' && at[1] == ':')
            at += 2;
        else
            return at;
    }
}

Lexer lexer_at(const char *text) {
    const char *start = skip_blanks(text), *end = word_end(start);
    if (*start == '"') end = strchrnul(start + 1, '"');
    if (*end && (end == start || *start == '"')) end++;
    return (Lexer){{start, (int)(end - start)}};
}

Token lexer_take(Lexer *lexer) {
    const Token token = lexer->token;
    if (token.length == 0) lexer_fault(lexer, "more text");
    *lexer = lexer_at(token.text + token.length);
    return token;
}

bool lexer_accept(Lexer *lexer, const char *text) {
    if (!token_is(lexer->token, text)) return false;
    lexer_take(lexer);
    return true;
}

void lexer_expect(Lexer *lexer, const char *text) {
    if (!lexer_accept(lexer, text)) lexer_fault(lexer, text);
}

void lexer_fault(const Lexer *lexer, const char *expected) {
    sim_fault("cannot read this PTX: expected %s at \"%.*s\"", expected,
              (int)strcspn(lexer->token.text, "\n"), lexer->token.text);
}

bool lexer_at_literal(const Lexer *lexer) {
    return isdigit((unsigned char)lexer->token.text[0]) || lexer->token.text[0] == '-';
}

static uint64_t float_literal(double value, int bytes) {
    uint64_t bits = float_bits((float)value);
    if (bytes == 8) memcpy(&bits, &value, sizeof bits);
    return bits;
}

uint64_t lexer_literal(Lexer *lexer, int bytes) {
    if (!lexer_at_literal(lexer)) lexer_fault(lexer, "a number");
    const bool negative = lexer_accept(lexer, "-");
    const Token token = lexer_take(lexer);
    const int prefix = token.text[0] == '0' ? tolower((unsigned char)token.text[1]) : 0;
    if (prefix == 'f' || prefix == 'd')
        return strtoull(token.text + 2, NULL, 16) ^ (uint64_t)negative << (prefix == 'f' ? 31 : 63);
    if (memchr(token.text, '.', (size_t)token.length)) {
        char *end;
        const double value = strtod(token.text, &end);
        *lexer = lexer_at(end);
        return float_literal(negative ? -value : value, bytes);
    }
    const uint64_t value = strtoull(token.text, NULL, 0);
    return negative ? -value : value;
}

int64_t lexer_integer(Lexer *lexer) {
    return (int64_t)lexer_literal(lexer, 8);
}

void lexer_skip_past(Lexer *lexer, char mark) {
    const char *at = strchrnul(lexer->token.text, mark);
    *lexer = lexer_at(*at ? at + 1 : at);
}

void lexer_skip_braces(Lexer *lexer) {
    const char *at = lexer->token.text;
    int depth = 0;
    do {
        at = strpbrk(at, "{}");
        if (!at) lexer_fault(lexer, "a matching }");
        depth += *at++ == '{' ? 1 : -1;
    } while (depth > 0);
    *lexer = lexer_at(at);
}
