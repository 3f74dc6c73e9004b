/* Reference conversion, dropout, activation functions and dequantisation. */
#include <math.h>

#include "kernels/reference/reference.h"

static void write_out(Tensor out, int64_t row, int64_t col, double value, WriteMode mode) {
    put(out, row, col, mode == ACCUMULATE ? get(out, row, col) + value : value);
}

void reference_convert(Device *dev, Tensor out, Tensor x, float scale, WriteMode mode) {
    (void)dev;
    for (int64_t n = 0; n < x.rows; n++)
        for (int64_t c = 0; c < x.cols; c++) write_out(out, n, c, scale * get(x, n, c), mode);
}

static double after_dropout(const Dropout *op, int64_t row, int64_t col, double value) {
    if (op->probability == 0) return value;
    uint32_t draw = dropout_draw(dropout_row_key(op, row), (uint32_t)col);
    return draw < dropout_threshold(op->probability) ? 0 : value / (1 - (double)op->probability);
}

void reference_dropout(Device *dev, const Dropout *op, Tensor out, Tensor x, WriteMode mode) {
    (void)dev;
    for (int64_t n = 0; n < x.rows; n++)
        for (int64_t c = 0; c < x.cols; c++)
            write_out(out, n, c, after_dropout(op, n, c, get(x, n, c)), mode);
}

typedef struct {
    double value, slope;
} Curve;

/* x sigmoid(u), given u and its slope. */
static Curve gated(double x, double u, double du) {
    double open = 1 / (1 + exp(-u));
    return (Curve){x * open, open + x * open * (1 - open) * du};
}

static Curve curve_at(ActivationKind kind, double x) {
    switch (kind) {
    case ACTIVATION_RELU: return (Curve){x < 0 ? 0 : x, x > 0};
    case ACTIVATION_SILU: return gated(x, x, 1);
    case ACTIVATION_GELU: {
        double below = erfc(-x * M_SQRT1_2) / 2;
        return (Curve){x * below, below + x * NORMAL_PEAK * exp(-x * x / 2)};
    }
    case ACTIVATION_GELU_TANH:
        return gated(x, x * (GELU_LINEAR + GELU_CUBIC * x * x),
                     GELU_LINEAR + 3 * GELU_CUBIC * x * x);
    default: return (Curve){tanh(x), 1 - tanh(x) * tanh(x)};
    }
}

void reference_activate(Device *dev, const Activation *op, Tensor out, Tensor dout, Tensor x) {
    (void)dev;
    for (int64_t n = 0; n < x.rows; n++)
        for (int64_t c = 0; c < x.cols; c++) {
            Curve curve = curve_at(op->kind, get(x, n, c));
            double result = dout.data ? get(dout, n, c) * curve.slope : curve.value;
            put(out, n, c, after_dropout(&op->dropout, n, c, result));
        }
}

void reference_nf4_dequantize(Device *dev, Tensor out, Nf4 w, int64_t first_row) {
    (void)dev;
    Nf4Parts parts = nf4_parts(w);
    for (int64_t n = 0; n < out.rows; n++)
        for (int64_t c = 0; c < out.cols; c++) {
            int64_t i = (first_row + n) * w.cols + c;
            put(out, n, c, nf4_levels[nf4_code(&parts, i)] * nf4_scale(&parts, i / NF4_BLOCK));
        }
}
