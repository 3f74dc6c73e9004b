/* LayerNorm. The variance is summed in a second pass, so a large mean costs it no precision. */
#include "kernels/cpu/simd/level.h"

typedef struct {
    const LayerNorm *op;
    const LayerNormGrad *grad;
} Job;

/* The weight or the bias of row n, which may be absent. */
INLINE Row affine_of(const LayerNorm *op, Tensor t, int64_t n) {
    return t.data ? row_of(t, n / layernorm_group_rows(op)) : (Row){0};
}

INLINE Vec weight_at(const LayerNorm *op, Row weight, int64_t i) {
    return weight.data ? row_load(weight, i) + (float)op->modulated : vec_splat(1);
}

/* Zero past the row's end, like the row itself. */
INLINE Vec centred(Row x, int64_t i, float mean) {
    Vec value = row_load(x, i) - mean;
    return row_is_whole(x, i) ? value : vec_load_bytes(&value, 4 * (x.count - i));
}

static void norm_rows(const void *job, Range rows) {
    const LayerNorm *op = job;
    for (int64_t n = rows.first; n < rows.end; n++) {
        Row x = row_of(layernorm_input(op), n), out = row_of(op->out, n);
        if (op->branch.data) {
            Row trunk = row_of(op->x, n), branch = row_of(op->branch, n);
            for (int64_t i = 0; i < x.count; i += LANES)
                row_store(x, i, row_load(trunk, i) + row_load(branch, i));
        }
        Vec sum = {0}, squares = {0};
        for (int64_t i = 0; i < x.count; i += LANES) sum += row_load(x, i);
        float mean = vec_sum(sum) / (float)x.count;
        for (int64_t i = 0; i < x.count; i += LANES) {
            Vec deviation = centred(x, i, mean);
            squares = vec_fma(deviation, deviation, squares);
        }
        float rstd = 1 / sqrtf(vec_sum(squares) / (float)x.count + op->eps);
        float *stats = tensor_at(op->stats, n, 0);
        stats[NORM_MEAN] = mean, stats[NORM_RSTD] = rstd;

        Row weight = affine_of(op, op->weight, n), bias = affine_of(op, op->bias, n);
        for (int64_t i = 0; i < x.count; i += LANES)
            row_store(out, i,
                      vec_fma((row_load(x, i) - mean) * rstd, weight_at(op, weight, i),
                              bias.data ? row_load(bias, i) : (Vec){0}));
    }
}

void cpu_layernorm(Device *dev, const LayerNorm *op) {
    cpu_for(cpu_of(dev), op->x.rows, op->x.cols, norm_rows, op);
}

INLINE Vec normed_at(const LayerNorm *op, int64_t n, int64_t i) {
    const float *stats = tensor_at(op->stats, n, 0);
    return (row_load(row_of(layernorm_input(op), n), i) - stats[NORM_MEAN]) * stats[NORM_RSTD];
}

/* `sums` has dweight and then dbias, unless it is NULL. */
static void backward_rows(const void *context, Range rows, float *sums) {
    const Job *job = context;
    const LayerNorm op = *job->op;
    const LayerNormGrad *grad = job->grad;
    int64_t width = op.x.cols;
    for (int64_t n = rows.first; n < rows.end; n++) {
        Row douts = row_of(grad->dout, n), weight = affine_of(&op, op.weight, n);
        Vec sum_g = {0}, sum_gy = {0};
        for (int64_t i = 0; i < width; i += LANES) {
            Vec dout = row_load(douts, i), y = normed_at(&op, n, i);
            Vec g = dout * weight_at(&op, weight, i);
            sum_g += g;
            sum_gy = vec_fma(g, y, sum_gy);
            if (!sums) continue;
            Row dweight = row_of_floats(sums, width), dbias = row_of_floats(sums + width, width);
            row_store(dweight, i, vec_fma(dout, y, row_load(dweight, i)));
            row_store(dbias, i, row_load(dbias, i) + dout);
        }
        float mean_g = vec_sum(sum_g) / (float)width, mean_gy = vec_sum(sum_gy) / (float)width;
        float rstd = *(const float *)tensor_at(op.stats, n, NORM_RSTD);
        Row dxs = row_of(grad->dx, n);
        Row dresidual = grad->dresidual.data ? row_of(grad->dresidual, n) : (Row){0};
        for (int64_t i = 0; i < width; i += LANES) {
            Vec g = row_load(douts, i) * weight_at(&op, weight, i);
            Vec dx = (g - mean_g - normed_at(&op, n, i) * mean_gy) * rstd;
            row_store(dxs, i, dresidual.data ? dx + row_load(dresidual, i) : dx);
        }
    }
}

static void backward_frozen(const void *job, Range rows) {
    backward_rows(job, rows, NULL);
}

static void backward_sequence(const void *context, int64_t sequence, void *scratch) {
    const Job *job = context;
    int64_t rows = layernorm_group_rows(job->op), width = job->op->x.cols;
    float *sums = memset(scratch, 0, 2 * (size_t)width * sizeof *sums);
    backward_rows(job, (Range){sequence * rows, (sequence + 1) * rows}, sums);
    row_scale(row_of(job->grad->dweight, sequence), row_of_floats(sums, width), 1);
    row_scale(row_of(job->grad->dbias, sequence), row_of_floats(sums + width, width), 1);
}

static void backward_trained(Cpu *cpu, const Job *job) {
    int64_t width = job->op->x.cols;
    size_t bytes = tensor_bytes(job->grad->dweight);
    float *sums = cpu->scratch.data; /* which neither cpu_sum nor its loop uses */
    memcpy(sums, job->grad->dweight.data, bytes);
    memcpy(sums + width, job->grad->dbias.data, bytes);
    cpu_sum(cpu, sums, 2 * width, job->op->x.rows, width, backward_rows, job);
    memcpy(job->grad->dweight.data, sums, bytes);
    memcpy(job->grad->dbias.data, sums + width, bytes);
}

void cpu_layernorm_backward(Device *dev, const LayerNorm *op, const LayerNormGrad *grad) {
    static_assert(sizeof(float[2][LAYERNORM_MAX_WIDTH]) <= CPU_SCRATCH_BYTES, "the sums fit");
    Job job = {op, grad};
    if (!grad->dweight.data)
        cpu_for(cpu_of(dev), op->x.rows, op->x.cols, backward_frozen, &job);
    else if (op->modulated)
        cpu_run(cpu_of(dev), op->weight.rows, backward_sequence, &job);
    else
        backward_trained(cpu_of(dev), &job);
}
