/* PTX's types and state spaces, and the declarations that use them. */
#pragma once

#include "tests/cudasim/ptx/lexer.h"

typedef enum {
    TYPE_NONE,
    TYPE_PRED,
    TYPE_BITS,
    TYPE_UNSIGNED,
    TYPE_SIGNED,
    TYPE_FLOAT,
    TYPE_BF16, /* these two are pairs when they take 4 bytes */
    TYPE_F16,
} TypeKind;

typedef struct {
    uint8_t kind, bytes;
} Type;

typedef enum { SPACE_GENERIC, SPACE_GLOBAL, SPACE_SHARED, SPACE_LOCAL, SPACE_PARAM } Space;

typedef struct {
    Token name;
    Type type;
    size_t alignment, bytes; /* an array of no stated length has 0 bytes */
} Declaration;

/* The name has no leading dot. TYPE_NONE if it names no type. */
Type type_named(Token name);

static inline bool type_is_integer(Type type) {
    return type.kind >= TYPE_BITS && type.kind <= TYPE_SIGNED;
}

/* Reads `.align 8 .b8 name[48]`, which follows a state space. */
Declaration read_declaration(Lexer *lexer);
