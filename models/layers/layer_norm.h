/* LayerNorm: with a weight and a bias, with neither, or modulated by each sequence's own. */
#pragma once

#include "models/context.h"

typedef struct {
    Slot weight, bias;
    float eps;
} AffineNorm;

/* The forward call is all that backward needs. Its `out` is the result. */
typedef LayerNorm LayerNormActs;

typedef struct {
    Tensor scale, shift; /* (S, C) */
} Modulation;

AffineNorm layer_norm_declare(ParamTable *table, const char *prefix, const char *name,
                              int64_t width, float eps);

void layer_norm(Ctx *c, LayerNormActs *a, Tensor x, const AffineNorm *w);
/* x += residual, and then the norm of that, in one pass. */
void add_layer_norm(Ctx *c, LayerNormActs *a, Tensor x, Tensor residual, const AffineNorm *w);
/* The layer above has left the gradient of a->out in a->out. `dresidual` is optional. */
void layer_norm_backward(Ctx *c, Tensor dx, Tensor dresidual, const LayerNormActs *a,
                         const AffineNorm *w);

/* out = norm(x) (1 + scale) + shift, for S sequences of one length. */
void modulated_norm(Ctx *c, LayerNormActs *a, Tensor x, Modulation by, float eps);
void modulated_norm_backward(Ctx *c, Tensor dx, Modulation dby, Tensor dresidual,
                             const LayerNormActs *a);
