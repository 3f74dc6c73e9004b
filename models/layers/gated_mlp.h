/* The SwiGLU feed-forward layer. */
#pragma once

#include "models/layers/linear.h"

typedef struct {
    Linear gate_up, down;
} GatedMlp;

typedef struct {
    Tensor gate_up; /* (N, 2F) */
    Tensor hidden;  /* (N, F)  */
} GatedMlpActs;

GatedMlp gated_mlp_declare(ParamTable *table, const char *prefix, int64_t width, int64_t hidden,
                           bool has_bias);

/* out = residual + mlp(x). Without `out`, only the activations are made. */
void gated_mlp(Ctx *c, GatedMlpActs *a, Tensor out, Tensor x, Tensor residual, const GatedMlp *w);
/* Leaves the gradient of x in x. */
void gated_mlp_backward(Ctx *c, const GatedMlpActs *a, Tensor dout, Tensor x, const GatedMlp *w);
