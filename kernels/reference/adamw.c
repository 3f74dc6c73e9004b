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

void reference_adamw(Device *dev, const AdamTensors *tensors, const AdamState *state,
                     const AdamSettings *settings) {
    (void)dev;
    float *grads = tensors->grad.data, *ms = tensors->m.data, *vs = tensors->v.data;
    double rate = settings->learning_rate, decay = 1 - rate * settings->weight_decay;
    for (int64_t i = 0; i < tensor_count(tensors->weight); i++) {
        double g = (double)grads[i] * state->grad_scale;
        grads[i] = 0;
        if (state->skip) continue;

        double m = settings->beta1 * ms[i] + (1 - settings->beta1) * g;
        double v = settings->beta2 * vs[i] + (1 - settings->beta2) * g * g;
        double step = m * state->m_correction / (sqrt(v) * state->v_correction + settings->eps);
        put_master(tensors, i, (float)(get_master(tensors, i) * decay - rate * step));
        ms[i] = (float)m;
        vs[i] = (float)v;
    }
}
