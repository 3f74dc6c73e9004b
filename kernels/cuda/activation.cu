/* Activation functions with their dropout, a thread to a pack. */
#include "kernels/cuda/dropout.cuh"

struct Curve {
    float value, slope;
};

/* x sigmoid(u), given u and its slope. */
static DEVICE Curve gated(float x, float u, float du) {
    float open = __fdividef(1.0f, 1.0f + __expf(-u)), value = x * open;
    return {value, open + value * (1.0f - open) * du};
}

static DEVICE Curve gelu(float x) {
    float below = 0.5f + 0.5f * erff(x * (float)M_SQRT1_2);
    return {x * below, below + x * (float)NORMAL_PEAK * __expf(-0.5f * x * x)};
}

static DEVICE Curve curve_at(ActivationKind kind, float x) {
    constexpr float LINEAR = GELU_LINEAR, CUBIC = GELU_CUBIC;
    switch (kind) {
    case ACTIVATION_RELU: return {x < 0 ? 0.0f : x, x > 0 ? 1.0f : 0.0f};
    case ACTIVATION_SILU: return gated(x, x, 1);
    case ACTIVATION_GELU: return gelu(x);
    case ACTIVATION_GELU_TANH:
        return gated(x, x * (LINEAR + CUBIC * x * x), LINEAR + 3 * CUBIC * x * x);
    default: return {tanhf(x), 1 - tanhf(x) * tanhf(x)};
    }
}

template <typename T, bool BACKWARD>
static __global__ void __launch_bounds__(PACK_THREADS)
    activate_kernel(ActivationKind kind, PackDropout dropout, Tensor out, Tensor douts, Tensor in) {
    Place at = place_in(in);
    if (at.row >= in.rows) return;
    Pack<T> x = load<T>(in, at.row, at.col), dout = {};
    if (BACKWARD) dout = load<T>(douts, at.row, at.col);
    float values[PACK];
    /* One branch on the kind for the whole pack, so that its elements overlap. */
    FOR_EACH (known, ACTIVATION_KINDS) {
        if (kind != known) continue;
        FOR_EACH (i, PACK) {
            Curve curve = curve_at((ActivationKind)known, x[i]);
            values[i] = BACKWARD ? dout[i] * curve.slope : curve.value;
        }
    }
    dropout.apply(values, at);
    store<T>(out, at.row, at.col, values);
}

void cuda_activate(Device *dev, const Activation *op, Tensor out, Tensor dout, Tensor x) {
    auto kernel = x.dtype == DTYPE_BF16
                      ? (dout.data ? activate_kernel<Bf16, true> : activate_kernel<Bf16, false>)
                      : (dout.data ? activate_kernel<float, true> : activate_kernel<float, false>);
    launch(dev, kernel, grid_of_packs(x), op->kind, PackDropout(op->dropout), out, dout, x);
}
