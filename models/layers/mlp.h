/* Two linear modules with an activation between them. */
#pragma once

#include "models/layers/linear.h"

typedef struct {
    Linear up, down;
    ActivationKind activation;
    Drop hidden_drop, out_drop;
} Mlp;

typedef struct {
    Tensor up, hidden; /* (N, F): before the activation, and after */
} MlpActs;

/* out = residual + mlp(x), where the residual is optional. Without `out`, only the activations are
 * made. */
void mlp(Ctx *c, MlpActs *a, Tensor out, Tensor x, Tensor residual, const Mlp *w);
/* Leaves the gradient of x in x. */
void mlp_backward(Ctx *c, const MlpActs *a, Tensor dout, Tensor x, const Mlp *w);
