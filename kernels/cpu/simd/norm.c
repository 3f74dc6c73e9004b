/* RMSNorm of rows, and rotary positions with their RMSNorm of heads. */
#include "kernels/cpu/simd/level.h"

INLINE float rstd_of(Row x, float eps) {
    return 1 / sqrtf(row_dot(x, x) / (float)x.count + eps);
}

INLINE void normalize(Row out, Row x, Row weight, float rstd) {
    for (int64_t i = 0; i < x.count; i += LANES)
        row_store(out, i, row_load(x, i) * rstd * row_load(weight, i));
}

typedef struct {
    Row dx, dweight, dout, dresidual, x, weight; /* dweight and dresidual may be absent */
    float rstd;
} NormGrad;

/* With y = x rstd and g = dout weight: dx = rstd (g - y mean(g y)). */
INLINE void normalize_backward(NormGrad op) {
    Vec sum = {0};
    for (int64_t i = 0; i < op.x.count; i += LANES) {
        Vec dweight = row_load(op.dout, i) * (row_load(op.x, i) * op.rstd);
        sum = vec_fma(dweight, row_load(op.weight, i), sum);
        if (op.dweight.data) row_store(op.dweight, i, row_load(op.dweight, i) + dweight);
    }
    float along_x = vec_sum(sum) / (float)op.x.count * op.rstd;
    for (int64_t i = 0; i < op.x.count; i += LANES) {
        Vec g = row_load(op.dout, i) * row_load(op.weight, i);
        Vec dx = vec_fma(row_load(op.x, i), vec_splat(-along_x), g) * op.rstd;
        row_store(op.dx, i, op.dresidual.data ? dx + row_load(op.dresidual, i) : dx);
    }
}

/* ---- Rows ---- */

static void norm_rows(const void *job, Range rows) {
    const RmsNorm *op = job;
    float *rstd = op->rstd.data;
    for (int64_t n = rows.first; n < rows.end; n++) {
        Row x = row_of(op->x, n);
        if (op->branch.data) {
            Row branch = row_of(op->branch, n), sum = row_of(op->sum, n);
            for (int64_t i = 0; i < x.count; i += LANES)
                row_store(sum, i, row_load(x, i) + row_load(branch, i));
            x = sum;
        }
        rstd[n] = rstd_of(x, op->eps);
        normalize(row_of(op->out, n), x, row_of(op->weight, 0), rstd[n]);
    }
}

void cpu_rmsnorm(Device *dev, const RmsNorm *op) {
    cpu_for(cpu_of(dev), op->x.rows, op->x.cols, norm_rows, op);
}

static void norm_rows_backward(const void *job, Range rows, float *dweight) {
    const RmsNormGrad *op = job;
    for (int64_t n = rows.first; n < rows.end; n++)
        normalize_backward((NormGrad){
            .dx = row_of(op->dx, n),
            .dweight = row_of_floats(op->dweight.data ? dweight : NULL, op->x.cols),
            .dout = row_of(op->dout, n),
            .dresidual = op->dresidual.data ? row_of(op->dresidual, n) : (Row){0},
            .x = row_of(op->x, n),
            .weight = row_of(op->weight, 0),
            .rstd = ((const float *)op->rstd.data)[n],
        });
}

void cpu_rmsnorm_backward(Device *dev, const RmsNormGrad *op) {
    int64_t width = op->dweight.data ? op->x.cols : 0;
    cpu_sum(cpu_of(dev), op->dweight.data, width, op->x.rows, op->x.cols, norm_rows_backward, op);
}

/* ---- Heads ---- */

typedef struct {
    const Rope *op;
    Tensor out, x; /* backward, `out` is the gradient */
    bool trains_norms;
} RopeJob;

INLINE Row head_of(const Rope *op, Tensor t, int64_t row, int64_t head) {
    return row_part(row_of(t, row), head * op->head_dim, op->head_dim);
}

INLINE Row norm_of(const Rope *op, int head) {
    return row_of(head < op->heads ? op->q_norm : op->k_norm, 0);
}

INLINE Row angles_of(const Rope *op, int64_t row) {
    return row_of(op->angles, ((const int32_t *)op->positions.data)[row]);
}

/* A direction of -1 turns back. */
INLINE void rotate(Row out, Row x, Row angles, float direction) {
    int64_t half = x.count / 2;
    for (int64_t i = 0; i < half; i += LANES) {
        Vec cosine = row_load(row_part(angles, 0, half), i);
        Vec sine = row_load(row_part(angles, half, half), i) * direction;
        Vec low = row_load(row_part(x, 0, half), i), high = row_load(row_part(x, half, half), i);
        row_store(row_part(out, 0, half), i, vec_fma(low, cosine, -(high * sine)));
        row_store(row_part(out, half, half), i, vec_fma(high, cosine, low * sine));
    }
}

static void rope_rows(const void *context, Range rows) {
    const RopeJob *job = context;
    const Rope *op = job->op;
    float buffer[ATTENTION_MAX_HEAD_DIM];
    Row normed = row_of_floats(buffer, op->head_dim);
    for (int64_t n = rows.first; n < rows.end; n++) {
        for (int head = 0; head < op->heads + op->kv_heads; head++) {
            Row x = head_of(op, job->x, n, head);
            if (op->q_norm.data) {
                normalize(normed, x, norm_of(op, head), rstd_of(x, op->eps));
                x = normed;
            }
            rotate(head_of(op, job->out, n, head), x, angles_of(op, n), 1);
        }
    }
}

void cpu_rope(Device *dev, const Rope *op, Tensor out, Tensor x) {
    cpu_for(cpu_of(dev), x.rows, x.cols, rope_rows, &(RopeJob){op, out, x, false});
}

/* `dnorms` holds the gradient of the queries' norm and then that of the keys'. */
static void rope_rows_backward(const void *context, Range rows, float *dnorms) {
    const RopeJob *job = context;
    const Rope *op = job->op;
    float buffer[ATTENTION_MAX_HEAD_DIM];
    Row dnormed = row_of_floats(buffer, op->head_dim);
    for (int64_t n = rows.first; n < rows.end; n++) {
        for (int head = 0; head < op->heads + op->kv_heads; head++) {
            Row d = head_of(op, job->out, n, head);
            rotate(op->q_norm.data ? dnormed : d, d, angles_of(op, n), -1);
            if (!op->q_norm.data) continue;
            Row x = head_of(op, job->x, n, head);
            float *dnorm = dnorms + (head < op->heads ? 0 : op->head_dim);
            normalize_backward((NormGrad){
                .dx = d,
                .dweight = row_of_floats(job->trains_norms ? dnorm : NULL, op->head_dim),
                .dout = dnormed,
                .x = x,
                .weight = norm_of(op, head),
                .rstd = rstd_of(x, op->eps),
            });
        }
    }
}

void cpu_rope_backward(Device *dev, const Rope *op, Tensor d, Tensor dq_norm, Tensor dk_norm,
                       Tensor x) {
    RopeJob job = {op, d, x, .trains_norms = dq_norm.data != NULL};
    float dnorms[2 * ATTENTION_MAX_HEAD_DIM] = {0};
    int64_t size = job.trains_norms ? op->head_dim : 0;
    cpu_sum(cpu_of(dev), dnorms, 2 * size, d.rows, d.cols, rope_rows_backward, &job);
    for (int64_t i = 0; i < size; i++) {
        ((float *)dq_norm.data)[i] += dnorms[i];
        ((float *)dk_norm.data)[i] += dnorms[size + i];
    }
}
