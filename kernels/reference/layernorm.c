/* Reference LayerNorm.
 *
 * For y = (x - mean) rstd, out = y w + b and g = dout w:
 * dx = rstd (g - mean(g) - y mean(g y)),  dw = the sum of dout y,  db = the sum of dout. */
#include <math.h>

#include "kernels/reference/reference.h"

static int64_t affine_row(const LayerNorm *op, int64_t n) {
    return n / layernorm_group_rows(op);
}

static double weight_at(const LayerNorm *op, int64_t n, int64_t c) {
    return op->weight.data ? get(op->weight, affine_row(op, n), c) + op->modulated : 1;
}

static double normed_at(const LayerNorm *op, int64_t n, int64_t c) {
    return (get(layernorm_input(op), n, c) - get(op->stats, n, NORM_MEAN)) *
           get(op->stats, n, NORM_RSTD);
}

void reference_layernorm(Device *dev, const LayerNorm *op) {
    (void)dev;
    Tensor x = layernorm_input(op);
    for (int64_t n = 0; n < x.rows; n++) {
        for (int64_t c = 0; op->branch.data && c < x.cols; c++)
            put(op->sum, n, c, get(op->x, n, c) + get(op->branch, n, c));
        double mean = 0, squares = 0;
        for (int64_t c = 0; c < x.cols; c++) mean += get(x, n, c);
        mean /= (double)x.cols;
        for (int64_t c = 0; c < x.cols; c++) squares += pow(get(x, n, c) - mean, 2);
        double rstd = 1 / sqrt(squares / (double)x.cols + op->eps);
        put(op->stats, n, NORM_MEAN, mean);
        put(op->stats, n, NORM_RSTD, rstd);
        for (int64_t c = 0; c < x.cols; c++)
            put(op->out, n, c,
                (get(x, n, c) - mean) * rstd * weight_at(op, n, c) +
                    get_optional(op->bias, affine_row(op, n), c));
    }
}

static void affine_backward(const LayerNorm *op, const LayerNormGrad *grad) {
    int64_t rows = layernorm_group_rows(op);
    for (int64_t s = 0; s < grad->dweight.rows; s++)
        for (int64_t c = 0; c < grad->dweight.cols; c++) {
            double dweight = op->modulated ? 0 : get(grad->dweight, s, c);
            double dbias = op->modulated ? 0 : get(grad->dbias, s, c);
            for (int64_t n = s * rows; n < (s + 1) * rows; n++) {
                dweight += get(grad->dout, n, c) * normed_at(op, n, c);
                dbias += get(grad->dout, n, c);
            }
            put(grad->dweight, s, c, dweight);
            put(grad->dbias, s, c, dbias);
        }
}

void reference_layernorm_backward(Device *dev, const LayerNorm *op, const LayerNormGrad *grad) {
    (void)dev;
    if (grad->dweight.data) affine_backward(op, grad); /* first: dx may overwrite dout */
    Tensor dout = grad->dout;
    for (int64_t n = 0; n < dout.rows; n++) {
        double mean_g = 0, mean_gy = 0;
        for (int64_t c = 0; c < dout.cols; c++) {
            double share = get(dout, n, c) * weight_at(op, n, c) / (double)dout.cols;
            mean_g += share;
            mean_gy += share * normed_at(op, n, c);
        }
        for (int64_t c = 0; c < dout.cols; c++) {
            double g = get(dout, n, c) * weight_at(op, n, c);
            double dx = get(op->stats, n, NORM_RSTD) * (g - mean_g - normed_at(op, n, c) * mean_gy);
            put(grad->dx, n, c, get_optional(grad->dresidual, n, c) + dx);
        }
    }
}
