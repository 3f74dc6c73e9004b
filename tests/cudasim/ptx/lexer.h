/* Splits PTX into words, strings and single punctuation marks. A word keeps its dots, so
 * `ld.global.f32`, `%tid.x` and `.reg` are one token each. */
#pragma once

#include <string.h>

#include "base/common.h"

typedef struct {
    const char *text;
    int length; /* 0 at the end */
} Token;

typedef struct {
    Token token; /* the next one */
} Lexer;

Lexer lexer_at(const char *text);
Token lexer_take(Lexer *lexer);
bool lexer_accept(Lexer *lexer, const char *text);
void lexer_expect(Lexer *lexer, const char *text);
int64_t lexer_integer(Lexer *lexer);
/* The bits of any literal. A decimal fraction becomes a float of `bytes` bytes. */
uint64_t lexer_literal(Lexer *lexer, int bytes);
bool lexer_at_literal(const Lexer *lexer);
void lexer_skip_past(Lexer *lexer, char mark);
void lexer_skip_braces(Lexer *lexer);
__attribute__((noreturn)) void lexer_fault(const Lexer *lexer, const char *expected);

static inline bool token_is(Token token, const char *text) {
    return token.text[0] == text[0] && strncmp(token.text, text, (size_t)token.length) == 0 &&
           text[token.length] == '\0';
}

static inline bool token_equals(Token a, Token b) {
    return a.length == b.length && memcmp(a.text, b.text, (size_t)a.length) == 0;
}
