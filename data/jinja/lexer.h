/* Cuts a template into tokens. White space control, comments and raw blocks end here. */
#pragma once

#include "data/jinja/value.h"

typedef enum {
    LEXEME_TEXT,
    LEXEME_PRINT_START,
    LEXEME_PRINT_END,
    LEXEME_TAG_START,
    LEXEME_TAG_END,
    LEXEME_NAME,
    LEXEME_LITERAL,
    LEXEME_SIGN,
    LEXEME_END,
} LexemeKind;

typedef struct {
    LexemeKind kind;
    int line;
    Str text;
    Value value; /* of a literal */
} Lexeme;

/* The last is LEXEME_END. None points into `source`. */
const Lexeme *jinja_lex(Run *run, Str source);
