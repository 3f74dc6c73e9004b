#include "models/layers/token_table.h"

TokenTable token_table_declare(ParamTable *table, const char *module, int64_t vocab,
                               int64_t width) {
    TokenTable w = {0};
    int64_t rows = (int64_t)table->adaptation->token_rows.count;
    params_add(table, &w.table, PARAM_TOKEN_TABLE, vocab, width, module);
    if (w.table.bank != BANK_TRAINED && rows)
        params_add(table, &w.rows, PARAM_TOKEN_ROWS, rows, width, module);
    return w;
}

TokenTable token_table_tied(TokenTable w) {
    w.table.tied = w.rows.tied = true;
    return w;
}

static int32_t token_of_row(const Ctx *c, int64_t row) {
    return c->adaptation->token_rows.items[row];
}

static Tensor current_table(Ctx *c, const TokenTable *w) {
    Tensor table = ctx_weight(c, w->table), rows = ctx_weight(c, w->rows);
    for (int64_t row = 0; row < rows.rows; row++)
        convert(c->dev, tensor_rows(table, token_of_row(c, row), 1), tensor_rows(rows, row, 1), 1,
                OVERWRITE);
    return table;
}

void token_lookup(Ctx *c, Tensor out, const TokenTable *w) {
    gather_rows(c->dev, out, current_table(c, w), c->batch.tokens);
}

/* Rows are summed in token order, so the result needs no atomics and never varies. */
void token_lookup_backward(Ctx *c, Tensor dout, const TokenTable *w) {
    Tensor sorted = ctx_tensor(c, c->batch.lookup_rows.cols, dout.cols);
    gather_rows(c->dev, sorted, dout, c->batch.lookup_rows);
    scatter_add_rows(c->dev, ctx_grad(c, w->rows.rows ? w->rows : w->table), sorted,
                     c->batch.lookup_targets);
}

void token_logits(Ctx *c, Tensor logits, Tensor x, const TokenTable *w) {
    ctx_matmul(c, (Matmul){MATMUL_NT, logits, x, .b = current_table(c, w)});
}

void token_logits_backward(Ctx *c, Tensor dlogits, Tensor x, const TokenTable *w) {
    Tensor dtable = ctx_grad(c, w->table), drows = ctx_grad(c, w->rows);
    if (dtable.data) ctx_matmul(c, (Matmul){MATMUL_TN, dtable, dlogits, x, .addend = dtable});
    for (int64_t row = 0; row < drows.rows; row++) {
        Tensor drow = tensor_rows(drows, row, 1);
        ctx_matmul(c, (Matmul){MATMUL_TN, drow, tensor_cols(dlogits, token_of_row(c, row), 1), x,
                               .addend = drow});
    }
    ctx_matmul(c, (Matmul){MATMUL_NN, x, dlogits, .b = ctx_weight(c, w->table)});
}
