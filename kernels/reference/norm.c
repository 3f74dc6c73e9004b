/* Reference RMSNorm, and rotary positions with their optional norm of each head.
 *
 * For y = x rstd w and g = dy w:  dx = rstd (g - x rstd^2 mean(g x)),  dw = the sum of dy x rstd.
 */
#include <math.h>

#include "kernels/reference/reference.h"

static double row_rstd(Tensor x, int64_t n, float eps) {
    double squares = 0;
    for (int64_t c = 0; c < x.cols; c++) squares += get(x, n, c) * get(x, n, c);
    return 1 / sqrt(squares / (double)x.cols + eps);
}

void reference_rmsnorm(Device *dev, const RmsNorm *op) {
    (void)dev;
    Tensor x = op->branch.data ? op->sum : op->x;
    for (int64_t n = 0; n < x.rows; n++) {
        for (int64_t c = 0; op->branch.data && c < x.cols; c++)
            put(op->sum, n, c, get(op->x, n, c) + get(op->branch, n, c));
        double rstd = row_rstd(x, n, op->eps);
        put(op->rstd, 0, n, rstd);
        for (int64_t c = 0; c < x.cols; c++)
            put(op->out, n, c, get(x, n, c) * rstd * get(op->weight, 0, c));
    }
}

void reference_rmsnorm_backward(Device *dev, const RmsNormGrad *op) {
    (void)dev;
    Tensor x = op->x;
    /* The weight goes first, because dx may overwrite dout. */
    for (int64_t c = 0; op->dweight.data && c < x.cols; c++) {
        double sum = 0;
        for (int64_t n = 0; n < x.rows; n++)
            sum += get(op->dout, n, c) * get(x, n, c) * get(op->rstd, 0, n);
        add_to(op->dweight, 0, c, sum);
    }
    for (int64_t n = 0; n < x.rows; n++) {
        double rstd = get(op->rstd, 0, n), mean_gx = 0;
        for (int64_t c = 0; c < x.cols; c++)
            mean_gx += get(op->dout, n, c) * get(op->weight, 0, c) * get(x, n, c) / (double)x.cols;
        for (int64_t c = 0; c < x.cols; c++) {
            double g = get(op->dout, n, c) * get(op->weight, 0, c);
            double dx = rstd * (g - get(x, n, c) * rstd * rstd * mean_gx);
            put(op->dx, n, c, get_optional(op->dresidual, n, c) + dx);
        }
    }
}

static Tensor head_of(const Rope *op, Tensor t, int head) {
    return tensor_cols(t, (int64_t)head * op->head_dim, op->head_dim);
}

/* Turns token n's head forwards (+1), or backwards (-1), which is the transpose. */
static void rotate(const Rope *op, double *head, int64_t n, int direction) {
    int half = op->head_dim / 2;
    int32_t position = index_at(op->positions, n);
    for (int i = 0; i < half; i++) {
        double cosine = get(op->angles, position, i);
        double sine = direction * get(op->angles, position, half + i);
        double low = head[i], high = head[half + i];
        head[i] = low * cosine - high * sine;
        head[half + i] = high * cosine + low * sine;
    }
}

void reference_rope(Device *dev, const Rope *op, Tensor out, Tensor x) {
    (void)dev;
    for (int h = 0; h < op->heads + op->kv_heads; h++) {
        Tensor from = head_of(op, x, h), to = head_of(op, out, h);
        Tensor weight = h < op->heads ? op->q_norm : op->k_norm;
        for (int64_t n = 0; n < x.rows; n++) {
            double y[ATTENTION_MAX_HEAD_DIM] = {0}, rstd = row_rstd(from, n, op->eps);
            for (int i = 0; i < op->head_dim; i++)
                y[i] = get(from, n, i) * (weight.data ? rstd * get(weight, 0, i) : 1);
            rotate(op, y, n, +1);
            for (int i = 0; i < op->head_dim; i++) put(to, n, i, y[i]);
        }
    }
}

/* Turns d from the gradient of row n's norm into that of the row, and adds to dweight. */
static void head_norm_backward(double *d, double *dweight, Tensor x, int64_t n, Tensor weight,
                               float eps) {
    double rstd = row_rstd(x, n, eps), mean_gx = 0;
    for (int64_t i = 0; i < x.cols; i++) {
        dweight[i] += d[i] * get(x, n, i) * rstd;
        mean_gx += d[i] * get(weight, 0, i) * get(x, n, i) / (double)x.cols;
    }
    for (int64_t i = 0; i < x.cols; i++)
        d[i] = rstd * (d[i] * get(weight, 0, i) - get(x, n, i) * rstd * rstd * mean_gx);
}

void reference_rope_backward(Device *dev, const Rope *op, Tensor d, Tensor dq_norm, Tensor dk_norm,
                             Tensor x) {
    (void)dev;
    double dq_sums[ATTENTION_MAX_HEAD_DIM] = {0}, dk_sums[ATTENTION_MAX_HEAD_DIM] = {0};
    for (int h = 0; h < op->heads + op->kv_heads; h++) {
        Tensor dhead = head_of(op, d, h), weight = h < op->heads ? op->q_norm : op->k_norm;
        double *dweight = h < op->heads ? dq_sums : dk_sums;
        for (int64_t n = 0; n < d.rows; n++) {
            double dy[ATTENTION_MAX_HEAD_DIM] = {0};
            for (int i = 0; i < op->head_dim; i++) dy[i] = get(dhead, n, i);
            rotate(op, dy, n, -1);
            if (weight.data) head_norm_backward(dy, dweight, head_of(op, x, h), n, weight, op->eps);
            for (int i = 0; i < op->head_dim; i++) put(dhead, n, i, dy[i]);
        }
    }
    for (int i = 0; dq_norm.data && i < op->head_dim; i++) {
        add_to(dq_norm, 0, i, dq_sums[i]);
        add_to(dk_norm, 0, i, dk_sums[i]);
    }
}
