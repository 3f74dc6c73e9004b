/* The instructions that compute each lane from that lane's inputs alone. */
#pragma once

#include "tests/cudasim/ptx/program.h"

/* A comparison is the set of outcomes that make it true. */
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

typedef struct {
    const char *name;
    Formula *run;
    bool wide; /* the result */
} NamedFormula;

const NamedFormula *formula_named(const char *name);
