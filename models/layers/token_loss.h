/* The output projection and its cross-entropy, a few rows at a time. A chunk's logits become their
 * own gradient and are used up at once, so all the logits never exist together. */
#pragma once

#include "models/layers/token_table.h"

/* Adds the scores of x (M, C) against the batch's targets to c->scores. In training it also does
 * the backward pass, and leaves the gradient of x in x. */
void token_loss(Ctx *c, Tensor x, const TokenTable *w);
