/* The tokens of the Python that a declarative file uses. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

typedef enum {
    PYTHON_END,
    PYTHON_NEWLINE, /* outside brackets */
    PYTHON_NAME,
    PYTHON_NUMBER,
    PYTHON_STRING,
    PYTHON_SYMBOL, /* any other character */
} PythonToken;

/* Start with `at` on text that ends in its only NUL, and `line` 1. */
typedef struct {
    const char *at;
    int line, open_brackets;

    PythonToken token;
    Buffer text; /* as written, but a string's is its value */
    int token_line;
    bool spaced; /* white space comes just before it */
} PythonLexer;

bool python_next(PythonLexer *lexer, Error *err);
