/* A matrix with a row for each token: the embedding, or the output projection.
 *
 * Under LoRA it is frozen, and the few tokens that the base model never learned get trained rows of
 * their own. These are copied over the table's before each use. */
#pragma once

#include "models/context.h"

typedef struct {
    Slot table; /* (V, C) */
    Slot rows;  /* (the adaptation's token_rows, C) */
} TokenTable;

TokenTable token_table_declare(ParamTable *table, const char *module, int64_t vocab, int64_t width);
/* The same table, as a later unit sees it. */
TokenTable token_table_tied(TokenTable w);

/* out (N, C) gets the rows of the batch's tokens. */
void token_lookup(Ctx *c, Tensor out, const TokenTable *w);
void token_lookup_backward(Ctx *c, Tensor dout, const TokenTable *w);

void token_logits(Ctx *c, Tensor logits, Tensor x, const TokenTable *w);
/* Leaves the gradient of x in x. */
void token_logits_backward(Ctx *c, Tensor dlogits, Tensor x, const TokenTable *w);
