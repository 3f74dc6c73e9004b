/* The gradient norm and AdamW, each one pass over memory. */
#include "kernels/cpu/simd/level.h"
#include "kernels/cpu/simd/moments.h"

enum {
    RUN = 1024,       /* elements in the smallest piece of work, and in an fp32 sum */
    MAX_PIECES = 512, /* of a sum of squares */
    MIN_PIECE = 16 * RUN,
};

INLINE Row flat_part(Tensor t, Range range) {
    return row_part(row_of(t, 0), range.first, range_size(range));
}

typedef struct {
    Tensor x;
    int64_t pieces;
    double *sums;
} Squares;

/* For the rare run whose squares overflow fp32. */
static double wide_squares(Row run) {
    const float *values = (const float *)run.data;
    double sum = 0;
    for (int64_t i = 0; i < run.count; i++) sum += (double)values[i] * values[i];
    return sum;
}

static void square_piece(const void *job, int64_t piece, void *scratch) {
    const Squares *op = job;
    (void)scratch;
    Range range = range_part(tensor_count(op->x), RUN, op->pieces, piece);
    double total = 0;
    for (int64_t first = range.first; first < range.end; first += RUN) {
        Row run = row_of_floats((float *)op->x.data + first, min_i64(RUN, range.end - first));
        float sum = row_dot(run, run);
        total += isinf(sum) ? wide_squares(run) : sum;
    }
    op->sums[piece] = total;
}

void cpu_sum_squares(Device *dev, double *total, Tensor x) {
    double sums[MAX_PIECES];
    Squares op = {x, min_i64(MAX_PIECES, ceil_div(tensor_count(x), MIN_PIECE)), sums};
    cpu_run(cpu_of(dev), op.pieces, square_piece, &op);
    for (int64_t piece = 0; piece < op.pieces; piece++) *total += sums[piece];
}

typedef struct {
    const AdamTensors *tensors;
    bool skip;
    float grad_scale, m_rate, beta2, v_rate, v_correction, eps, step, decay;
} Adam;

/* master_join, master_weight and master_remainder of base/floats.h, on vectors. */
INLINE Vec master_load(Row weight, Row remainder, int64_t at) {
    Ints low = (Ints)(row_load_halves(remainder, at) << 16) >> 16;
    return (Vec)((row_load_halves(weight, at) << 16) + (Bits)low);
}

INLINE void master_store(Row weight, Row remainder, int64_t at, Vec master) {
    row_store_halves(weight, at, ((Bits)master + 0x8000) >> 16);
    row_store_halves(remainder, at, (Bits)master & 0xffff);
}

/* The range's moments are given as fp32. */
static void update(const Adam *adam, Range range, Row ms, Row vs) {
    const Adam c = *adam;
    const AdamTensors *t = c.tensors;
    int64_t count = range_size(range);
    Row grads = row_of_floats((float *)t->grad.data + range.first, count);
    Row weights = flat_part(t->weight, range);
    Row remainders = weights.narrow ? flat_part(t->remainder, range) : weights;
    for (int64_t i = 0; i < count; i += LANES) {
        Vec grad = row_load(grads, i) * c.grad_scale, m = row_load(ms, i);
        m = vec_fma(grad - m, vec_splat(c.m_rate), m);
        Vec v = vec_fma(grad * c.v_rate, grad, row_load(vs, i) * c.beta2);
        Vec direction = m / vec_fma(vec_sqrt(v), vec_splat(c.v_correction), vec_splat(c.eps));
        Vec weight = weights.narrow ? master_load(weights, remainders, i) : row_load(weights, i);
        weight = vec_fma(direction, vec_splat(-c.step), weight * c.decay);
        if (weights.narrow)
            master_store(weights, remainders, i, weight);
        else
            row_store(weights, i, weight);
        row_store(ms, i, m);
        row_store(vs, i, v);
        row_store(grads, i, (Vec){0});
    }
}

static void update_coded(const Adam *adam, Range range) {
    const AdamTensors *t = adam->tensors;
    for (int64_t at = range.first; at < range.end; at += MOMENT_BLOCK) {
        int64_t count = min_i64(MOMENT_BLOCK, range.end - at);
        uint8_t *m_codes = tensor_at(t->m, 0, at), *v_codes = tensor_at(t->v, 0, at);
        float *m_scale = tensor_at(t->m_scales, 0, at / MOMENT_BLOCK), m[MOMENT_BLOCK];
        float *v_scale = tensor_at(t->v_scales, 0, at / MOMENT_BLOCK), v[MOMENT_BLOCK];
        moments_decode(MOMENT_M, m, m_codes, m_scale, count);
        moments_decode(MOMENT_V, v, v_codes, v_scale, count);
        update(adam, (Range){at, at + count}, row_of_floats(m, count), row_of_floats(v, count));
        *m_scale = encode_moments(MOMENT_M, m_codes, row_of_floats(m, count));
        *v_scale = encode_moments(MOMENT_V, v_codes, row_of_floats(v, count));
    }
}

static void update_runs(const void *job, Range runs) {
    static_assert(RUN % MOMENT_BLOCK == 0, "no task splits a block");
    const Adam *adam = job;
    const AdamTensors *t = adam->tensors;
    Range range = {runs.first * RUN, min_i64(runs.end * RUN, tensor_count(t->weight))};
    if (adam->skip)
        memset(tensor_at(t->grad, 0, range.first), 0, (size_t)range_size(range) * sizeof(float));
    else if (t->m.dtype == DTYPE_U8)
        update_coded(adam, range);
    else
        update(adam, range, flat_part(t->m, range), flat_part(t->v, range));
}

void cpu_adamw(Device *dev, const AdamTensors *tensors, const AdamState *state,
               const AdamSettings *settings) {
    Adam op = {
        .tensors = tensors,
        .skip = state->skip,
        .grad_scale = state->grad_scale,
        .m_rate = (float)(1 - settings->beta1),
        .beta2 = (float)settings->beta2,
        .v_rate = (float)(1 - settings->beta2),
        .v_correction = state->v_correction,
        .eps = (float)settings->eps,
        .step = (float)(settings->learning_rate * state->m_correction),
        .decay = (float)(1 - settings->learning_rate * settings->weight_decay),
    };
    cpu_for(cpu_of(dev), ceil_div(tensor_count(tensors->weight), RUN), RUN, update_runs, &op);
}
