/* What the evaluators of expressions and of statements share. */
#pragma once

#include "data/jinja/jinja.h"
#include "data/jinja/syntax.h"

/* The values of a frame's variables. */
typedef struct Scope {
    struct Scope *outer;
    const Frame *frame;
    Value slots[];
} Scope;

/* A block that can be called, and the scope in which it stands. */
struct Macro {
    const Node *node;
    Scope *scope;
};

typedef struct {
    Run *run;
    const Json *variables;
    Value *globals; /* absent until first needed */
    JinjaOutput *out;
    int captures; /* blocks under way whose text is written to `out` and then cut from it */
    Value block_text;
} Render;

static inline Value *variable_at(Scope *scope, Place place) {
    for (int i = 0; i < place.hops; i++) {
        scope = scope->outer;
        assert(scope);
    }
    return &scope->slots[place.slot];
}

Value jinja_evaluate(Render *render, Scope *scope, const Node *expression);
/* `caller` is the body of a call block, or absent. */
Arguments jinja_evaluate_arguments(Render *render, Scope *scope, const Node *first, Value caller);
Value jinja_call(Render *render, Value callee, Arguments arguments);
void jinja_execute(Render *render, const Program *program);
