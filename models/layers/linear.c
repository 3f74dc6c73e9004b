#include "models/layers/linear.h"

Linear linear_declare(ParamTable *table, const char *prefix, const LinearPart *parts,
                      int64_t inputs, bool has_bias) {
    Linear w = {0};
    for (const LinearPart *part = parts; part->name; part++)
        params_add(table, &w.weight, PARAM_MATRIX, part->outputs, inputs,
                   xformat("%s.%s.weight", prefix, part->name));
    for (const LinearPart *part = parts; has_bias && part->name; part++)
        params_add(table, &w.bias, PARAM_BIAS, 1, part->outputs,
                   xformat("%s.%s.bias", prefix, part->name));
    return w;
}

void linear(Ctx *c, Tensor out, Tensor x, const Linear *w) {
    linear_add(c, out, x, w, (Tensor){0});
}

void linear_add(Ctx *c, Tensor out, Tensor x, const Linear *w, Tensor residual) {
    ctx_matmul(c, (Matmul){MATMUL_NT, out, x, ctx_weight(c, w->weight),
                           .bias = ctx_weight(c, w->bias), .addend = residual});
}

void linear_backward(Ctx *c, Tensor dx, Tensor dout, Tensor x, const Linear *w) {
    Tensor dweight = ctx_grad(c, w->weight), dbias = ctx_grad(c, w->bias);
    if (dbias.data) column_sum(c->dev, dbias, dout);
    if (dweight.data) ctx_matmul(c, (Matmul){MATMUL_TN, dweight, dout, x, .addend = dweight});
    ctx_matmul(c, (Matmul){MATMUL_NN, dx, dout, .b = ctx_weight(c, w->weight)});
}
