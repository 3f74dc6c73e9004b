#include "models/layers/token_loss.h"

enum { LOGIT_ROW_ALIGNMENT = 64 }; /* keeps a vocabulary of any size on the tensor cores */

void token_loss(Ctx *c, Tensor x, const TokenTable *w) {
    int64_t vocab = w->table.rows, most = min_i64(x.rows, c->head_rows);
    Tensor logits =
        tensor_cols(ctx_tensor(c, most, round_up(vocab, LOGIT_ROW_ALIGNMENT)), 0, vocab);
    Tensor scores = ctx_floats(c, most, SCORE_COUNT);

    /* Even chunks: a sliver at the end would cost a whole pass over the weight and its gradient. */
    for (int64_t first = 0, left = ceil_div(x.rows, c->head_rows); left > 0; left--) {
        int64_t count = ceil_div(x.rows - first, left);
        Tensor chunk = tensor_rows(x, first, count);
        Tensor chunk_logits = tensor_rows(logits, 0, count);
        Tensor chunk_scores = tensor_rows(scores, 0, count);
        Tensor targets = tensor_cols(c->batch.targets, first, count);

        token_logits(c, chunk_logits, chunk, w);
        cross_entropy(c->dev, chunk_scores, chunk_logits, targets, c->training ? c->loss_scale : 0);
        column_sum(c->dev, c->scores, chunk_scores);
        if (c->training) token_logits_backward(c, chunk_logits, chunk, w);
        first += count;
    }
}
