#pragma once

#include "models/context.h"

typedef struct {
    Slot weight; /* (outputs, inputs) */
    Slot bias;
} Linear;

/* One of the modules that a Linear computes side by side. */
typedef struct {
    const char *name;
    int64_t outputs;
} LinearPart;

/* Declares PREFIX.NAME.weight, and .bias if asked, for each part up to one with no name. */
Linear linear_declare(ParamTable *table, const char *prefix, const LinearPart *parts,
                      int64_t inputs, bool has_bias);

void linear(Ctx *c, Tensor out, Tensor x, const Linear *w);
void linear_add(Ctx *c, Tensor out, Tensor x, const Linear *w, Tensor residual);
/* dx may be x, which is dead once the weight has its gradient. */
void linear_backward(Ctx *c, Tensor dx, Tensor dout, Tensor x, const Linear *w);
