/* Reference gradient norm, clipping and AdamW. */
#include <math.h>

#include "kernels/reference/reference.h"

void reference_sum_squares(Device *dev, double *total, Tensor x) {
    (void)dev;
    const float *values = x.data;
    double sum = 0;
    for (int64_t i = 0; i < tensor_count(x); i++) sum += (double)values[i] * values[i];
    *total += sum;
}

void reference_adamw_prepare(Device *dev, AdamState *state, const AdamSettings *settings) {
    (void)dev;
    double norm = sqrt(state->grad_squares), limit = settings->max_grad_norm;
    state->grad_squares = 0;
    state->grad_norm = (float)norm;
    state->skip = !isfinite(state->grad_norm);
    if (state->skip) return;

    double t = (double)++state->updates;
    state->grad_scale = (float)(limit > 0 ? fmin(1, limit / (norm + 1e-6)) : 1);
    state->m_correction = (float)(1 / (1 - pow(settings->beta1, t)));
    state->v_correction = (float)(1 / sqrt(1 - pow(settings->beta2, t)));
}

static float get_master(const AdamTensors *t, int64_t i) {
    if (t->weight.dtype == DTYPE_F32) return ((const float *)t->weight.data)[i];
    return master_join(((const Bf16 *)t->weight.data)[i], ((const int16_t *)t->remainder.data)[i]);
}

static void put_master(const AdamTensors *t, int64_t i, float master) {
    if (t->weight.dtype == DTYPE_F32) {
        ((float *)t->weight.data)[i] = master;
    } else {
        ((Bf16 *)t->weight.data)[i] = master_weight(master);
        ((int16_t *)t->remainder.data)[i] = master_remainder(master);
    }
}

/* Of `count` elements from `first` on, whose moments are given as fp32. */
static void update(const AdamTensors *t, int64_t first, int64_t count, float *ms, float *vs,
                   const AdamState *state, const AdamSettings *settings) {
    const float *grads = (const float *)t->grad.data + first;
    double rate = settings->learning_rate, decay = 1 - rate * settings->weight_decay;
    for (int64_t i = 0; i < count; i++) {
        double g = (double)grads[i] * state->grad_scale;
        double m = settings->beta1 * ms[i] + (1 - settings->beta1) * g;
        double v = settings->beta2 * vs[i] + (1 - settings->beta2) * g * g;
        double step = m * state->m_correction / (sqrt(v) * state->v_correction + settings->eps);
        put_master(t, first + i, (float)(get_master(t, first + i) * decay - rate * step));
        ms[i] = (float)m;
        vs[i] = (float)v;
    }
}

static void update_coded(const AdamTensors *t, const AdamState *state,
                         const AdamSettings *settings) {
    for (int64_t at = 0; at < tensor_count(t->weight); at += MOMENT_BLOCK) {
        int64_t count = min_i64(MOMENT_BLOCK, tensor_count(t->weight) - at);
        uint8_t *m_codes = tensor_at(t->m, 0, at), *v_codes = tensor_at(t->v, 0, at);
        float *m_scale = tensor_at(t->m_scales, 0, at / MOMENT_BLOCK), m[MOMENT_BLOCK];
        float *v_scale = tensor_at(t->v_scales, 0, at / MOMENT_BLOCK), v[MOMENT_BLOCK];
        moments_decode(MOMENT_M, m, m_codes, m_scale, count);
        moments_decode(MOMENT_V, v, v_codes, v_scale, count);
        update(t, at, count, m, v, state, settings);
        moments_encode(MOMENT_M, m_codes, m_scale, m, count);
        moments_encode(MOMENT_V, v_codes, v_scale, v, count);
    }
}

void reference_adamw(Device *dev, const AdamTensors *tensors, const AdamState *state,
                     const AdamSettings *settings) {
    (void)dev;
    int64_t count = tensor_count(tensors->weight);
    if (!state->skip && tensors->m.dtype == DTYPE_U8)
        update_coded(tensors, state, settings);
    else if (!state->skip)
        update(tensors, 0, count, tensors->m.data, tensors->v.data, state, settings);
    memset(tensors->grad.data, 0, tensor_bytes(tensors->grad));
}
