/* The gradient's norm, clipping and AdamW. What one step learns from another stays in AdamState on
 * the device, so the host never waits. */
#include "kernels/cuda/moments.cuh"
#include "kernels/cuda/reduce.cuh"

/* Most of the traffic is fp32, and with 4 to a pack a warp's access is one unbroken run. */
constexpr int QUAD = 4, THREADS = 256;

static Tensor flat(Tensor t) {
    return tensor_view(t.data, t.dtype, 1, tensor_count(t));
}

static DEVICE int64_t first_quad() {
    return ((int64_t)blockIdx.x * THREADS + threadIdx.x) * QUAD;
}

/* Two fp64 operations an element stay under the memory's pace even at Ada's 1/64 rate. */
static __global__ void __launch_bounds__(THREADS) squares_kernel(double *partials, Tensor x) {
    double sum = 0;
    for (int64_t at = first_quad(); at < x.cols; at += gridDim.x * THREADS * QUAD) {
        Pack<float, QUAD> values = load<float, QUAD>(x, 0, at);
        FOR_EACH (i, QUAD) sum += (double)values[i] * values[i];
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) partials[blockIdx.x] = sum;
}

static __global__ void __launch_bounds__(THREADS)
    add_partials_kernel(double *total, const double *partials, unsigned count) {
    double sum = 0;
    for (unsigned i = threadIdx.x; i < count; i += THREADS) sum += partials[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) *total += sum;
}

void cuda_sum_squares(Device *dev, double *total, Tensor x) {
    double *partials = cuda_device(dev)->square_sums + dev->stream * CUDA_SQUARE_SUMS;
    unsigned blocks =
        (unsigned)min_i64(ceil_div(tensor_count(x), THREADS * QUAD), CUDA_SQUARE_SUMS);
    launch(dev, squares_kernel, {blocks, THREADS}, partials, flat(x));
    launch(dev, add_partials_kernel, {1, THREADS}, total, partials, blocks);
}

static DEVICE double power(double base, int64_t exponent) {
    double result = 1;
    for (; exponent > 0; exponent /= 2, base *= base)
        if (exponent % 2) result *= base;
    return result;
}

static __global__ void adamw_prepare_kernel(AdamState *state, AdamSettings settings) {
    double norm = sqrt(state->grad_squares), limit = settings.max_grad_norm;
    state->grad_squares = 0;
    state->grad_norm = (float)norm;
    state->skip = !isfinite(state->grad_norm);
    if (state->skip) return;
    state->updates++;
    state->grad_scale = limit > 0 ? (float)fmin(1.0, limit / (norm + 1e-6)) : 1.0f;
    state->m_correction = (float)(1 / (1 - power(settings.beta1, state->updates)));
    state->v_correction = (float)(1 / sqrt(1 - power(settings.beta2, state->updates)));
}

void cuda_adamw_prepare(Device *dev, AdamState *state, const AdamSettings *settings) {
    launch(dev, adamw_prepare_kernel, {1, 1}, state, *settings);
}

/* Worked out in fp64 and then rounded, as PyTorch's are. */
struct AdamRates {
    float learning_rate, kept_by_decay, m_rate, beta2, v_rate, eps;
};

template <typename T, int N>
static DEVICE void store_master(const AdamTensors &t, int64_t at, const float (&master)[N]) {
    if constexpr (sizeof(T) == sizeof(float)) {
        store<float>(t.weight, 0, at, master);
    } else {
        Pack<Bf16, N> weight = {};
        Pack<int16_t, N> remainder = {};
        FOR_EACH (i, N) {
            weight.put(i, master_weight(master[i]));
            remainder.put(i, master_remainder(master[i]));
        }
        store(t.weight, 0, at, weight);
        store(t.remainder, 0, at, remainder);
    }
}

template <typename T, int N>
static DEVICE void load_master(float (&master)[N], const AdamTensors &t, int64_t at) {
    Pack<T, N> weight = load<T, N>(t.weight, 0, at);
    if constexpr (sizeof(T) == sizeof(float)) {
        FOR_EACH (i, N) master[i] = weight[i];
    } else {
        Pack<int16_t, N> remainder = load<int16_t, N>(t.remainder, 0, at);
        FOR_EACH (i, N) master[i] = master_join(weight.element(i), remainder.element(i));
    }
}

/* Advances the moments and the weights of N elements. */
template <typename T, int N>
static DEVICE void update(float (&m)[N], float (&v)[N], const AdamTensors &t, int64_t at,
                          const AdamState *state, const AdamRates &rates) {
    float grad_scale = state->grad_scale, v_correction = state->v_correction;
    float step = rates.learning_rate * state->m_correction, master[N];
    Pack<float, N> grad = load<float, N>(t.grad, 0, at);
    load_master<T>(master, t, at);
    FOR_EACH (i, N) {
        float g = grad[i] * grad_scale;
        m[i] += rates.m_rate * (g - m[i]);
        v[i] = rates.beta2 * v[i] + rates.v_rate * g * g;
        master[i] = master[i] * rates.kept_by_decay -
                    step * (m[i] / (sqrtf(v[i]) * v_correction + rates.eps));
    }
    store_master<T>(t, at, master);
}

template <typename T>
static __global__ void __launch_bounds__(THREADS)
    adamw_kernel(AdamTensors t, const AdamState *state, AdamRates rates) {
    int64_t at = first_quad();
    if (!state->skip) {
        Pack<float, QUAD> old_m = load<float, QUAD>(t.m, 0, at);
        Pack<float, QUAD> old_v = load<float, QUAD>(t.v, 0, at);
        float m[QUAD], v[QUAD];
        FOR_EACH (i, QUAD) m[i] = old_m[i], v[i] = old_v[i];
        update<T>(m, v, t, at, state, rates);
        store<float>(t.m, 0, at, m);
        store<float>(t.v, 0, at, v);
    }
    store(t.grad, 0, at, Pack<float, QUAD>{});
}

/* A block first works out the two maps, and then makes enough passes to be worth that. */
constexpr int CODED_PASSES = 4;

template <typename T>
static __global__ void __launch_bounds__(THREADS)
    adamw_coded_kernel(AdamTensors t, const AdamState *state, AdamRates rates) {
    static_assert(THREADS == DYNAMIC8_CODES, "a thread for each code");
    __shared__ float m_values[DYNAMIC8_CODES], v_values[DYNAMIC8_CODES];
    m_values[threadIdx.x] = dynamic8_value(MOMENT_M, (int)threadIdx.x);
    v_values[threadIdx.x] = dynamic8_value(MOMENT_V, (int)threadIdx.x);
    __syncthreads();

#pragma unroll 1
    for (int pass = 0; pass < CODED_PASSES; pass++) {
        int64_t at = (((int64_t)blockIdx.x * CODED_PASSES + pass) * THREADS + threadIdx.x) * PACK;
        if (!state->skip) {
            float m[PACK], v[PACK];
            load_moments(m, t.m, t.m_scales, at, m_values);
            load_moments(v, t.v, t.v_scales, at, v_values);
            update<T>(m, v, t, at, state, rates);
            store_moments<MOMENT_M>(t.m, t.m_scales, at, m);
            store_moments<MOMENT_V>(t.v, t.v_scales, at, v);
        }
        store(t.grad, 0, at, Pack<float>{});
    }
}

void cuda_adamw(Device *dev, const AdamTensors *tensors, const AdamState *state,
                const AdamSettings *settings) {
    AdamTensors t = {flat(tensors->weight), flat(tensors->remainder), flat(tensors->grad),
                     flat(tensors->m),      flat(tensors->v),         tensors->m_scales,
                     tensors->v_scales};
    AdamRates rates;
    rates.learning_rate = (float)settings->learning_rate;
    rates.kept_by_decay = (float)(1 - settings->learning_rate * settings->weight_decay);
    rates.m_rate = (float)(1 - settings->beta1);
    rates.beta2 = (float)settings->beta2;
    rates.v_rate = (float)(1 - settings->beta2);
    rates.eps = (float)settings->eps;
    if (t.m.dtype == DTYPE_U8)
        launch(dev, FOR_DTYPE(t.weight.dtype, adamw_coded_kernel),
               {blocks_for(t.weight.cols, CODED_PASSES * THREADS * PACK), THREADS}, t, state,
               rates);
    else
        launch(dev, FOR_DTYPE(t.weight.dtype, adamw_kernel),
               {blocks_for(t.weight.cols, THREADS * QUAD), THREADS}, t, state, rates);
}
