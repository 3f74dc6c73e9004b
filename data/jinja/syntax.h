/* A compiled template: the tree that the parser makes, with each name bound to a slot. */
#pragma once

#include "data/jinja/builtins.h"

typedef enum {
    /* Expressions, and the fields that each uses */
    NODE_LITERAL,         /* value */
    NODE_NAME,            /* name, place */
    NODE_LIST,            /* [arguments] */
    NODE_TUPLE,           /* (arguments) */
    NODE_DICT,            /* {arguments}, keys and values in turn */
    NODE_ATTRIBUTE,       /* left.name */
    NODE_ITEM,            /* left[right] */
    NODE_SLICE,           /* left[three arguments] */
    NODE_CALL,            /* left(arguments) */
    NODE_FILTER,          /* left | name(arguments) */
    NODE_TEST,            /* left is name(arguments) */
    NODE_NOT,             /* not left */
    NODE_NEGATE,          /* -left */
    NODE_POSITIVE,        /* +left */
    NODE_AND,             /* left and right */
    NODE_OR,              /* left or right */
    NODE_ARITHMETIC,      /* left op right */
    NODE_COMPARISON,      /* left, then arguments that are operands */
    NODE_CONDITIONAL,     /* left if test else right */
    NODE_BLOCK_TEXT,      /* what the body of a set or filter block wrote */
    NODE_OPERAND,         /* op left */
    NODE_KEYWORD,         /* name=left */
    NODE_SPREAD,          /* *left */
    NODE_SPREAD_KEYWORDS, /* **left */
    /* Statements */
    NODE_PRINT,        /* {{ left }}, and plain text */
    NODE_IF,           /* if test: body, else: otherwise */
    NODE_FOR,          /* for target in left if test: body, else: otherwise */
    NODE_SET,          /* target = left; a parameter and its default too */
    NODE_SET_BLOCK,    /* target = left, which filters the body's text */
    NODE_FILTER_BLOCK, /* prints left, which filters the body's text */
    NODE_WITH,         /* with arguments that are sets: body */
    NODE_MACRO,        /* macro target(arguments): body */
    NODE_CALL_BLOCK,   /* call(arguments) left: body */
    NODE_GENERATION,   /* body */
    NODE_BREAK,
    NODE_CONTINUE,
} NodeKind;

/* A variable: its slot in the scope that lies `hops` scopes out. */
typedef struct {
    int hops, slot;
} Place;

/* What a variable holds when its scope is entered. */
typedef enum { FROM_ARGUMENT, FROM_NOTHING, FROM_OUTER, FROM_GLOBAL } Origin;

typedef struct {
    Str name;
    Origin origin;
    Place outer;
    size_t global;
} Symbol;

/* The variables of one kind of scope. */
typedef struct Frame {
    const struct Frame *outer;
    VECTOR(Symbol) symbols;
} Frame;

typedef struct Node Node;

struct Node {
    NodeKind kind;
    int line;
    Node *next; /* among statements or arguments */
    union {
        struct {
            Node *left, *right, *test, *target, *arguments, *body, *otherwise;
        };
        Node *children[7];
    };
    Value value;
    Str name;
    Operator op;
    Place place;
    const Builtin *builtin;
    Frame *frame, *test_frame, *otherwise_frame;
    bool recursive;
    int caller_slot, varargs_slot, kwargs_slot; /* NO_SLOT in a macro that does not use them */
};

enum { NO_SLOT = -1, LOOP_SLOT = 0 };

typedef struct {
    Node *body;
    Frame *frame;
    VECTOR(Str) globals; /* every name that may come from outside */
    bool has_generation;
} Program;

Node *jinja_parse(Run *run, Str source);
Program jinja_bind(Run *run, Node *body);
