/* Layers with weights of their own for each kind of robot: out = x W[e] + b[e]. Only the
 * embodiments in the data are held; the others' slices are the model's spare tensors. */
#pragma once

#include "models/gr00t/inputs.h"

typedef struct {
    Slot weight; /* (inputs, outputs), of the first embodiment */
    Slot bias;
    int64_t stride; /* in the bank, to the next embodiment's */
} Embodied;

Embodied embodied_declare(Gr00t *g, ParamTable *table, const char *module, int64_t inputs,
                          int64_t outputs);

/* Every example has as many rows. */
void embodied(Ctx *c, Tensor out, Tensor x, const Embodied *w);
/* dx may be absent, or x. */
void embodied_backward(Ctx *c, Tensor dx, Tensor dout, Tensor x, const Embodied *w);

/* out = second(relu(first(x))) */
typedef struct {
    Embodied first, second;
} EmbodiedMlp;

/* Returns the hidden activation, which backward takes. */
Tensor embodied_mlp(Ctx *c, Tensor out, Tensor x, const EmbodiedMlp *w);
void embodied_mlp_backward(Ctx *c, Tensor dx, Tensor dout, Tensor x, Tensor hidden,
                           const EmbodiedMlp *w);
