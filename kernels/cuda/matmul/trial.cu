#include "kernels/cuda/matmul/trial.h"

#include "kernels/cuda/pack.cuh"

constexpr int SAMPLES = 128, WARPS = 4;

enum Key : uint64_t { KEY_A, KEY_B, KEY_BIAS, KEY_OUT, KEY_SAMPLES };

/* A function of the place alone, so the check knows the addend after it was overwritten. */
static DEVICE float made_up(Key key, int64_t row, int64_t col) {
    return (float)(int32_t)dropout_draw(random_at(key, row), (uint32_t)col) * 0x1p-31f;
}

template <typename T>
static __global__ void __launch_bounds__(PACK_THREADS) fill_kernel(Tensor t, Key key) {
    auto [row, col] = place_in(t);
    float values[PACK];
    FOR_EACH (i, PACK) values[i] = made_up(key, row, col + i);
    store<T>(t, row, col, values);
}

static void fill(Device *dev, Tensor t, Key key) {
    if (t.data) launch(dev, FOR_DTYPE(t.dtype, fill_kernel), grid_of_packs(t), t, key);
}

void trial_fill_inputs(Device *dev, const Matmul *trial) {
    fill(dev, trial->a, KEY_A);
    fill(dev, trial->b, KEY_B);
    fill(dev, trial->bias, KEY_BIAS);
}

void trial_fill_output(Device *dev, const Matmul *trial) {
    fill(dev, trial->out, KEY_OUT);
}

static DEVICE double read(const Tensor &t, int64_t row, int64_t col) {
    return t.dtype == DTYPE_F32 ? *address<float>(t, row, col)
                                : to_float(*address<Bf16>(t, row, col));
}

/* Of every 8 choices, one is the first index, one is the last, and the rest are random. */
static DEVICE int64_t pick(int choice, uint64_t random, int64_t count) {
    return choice % 8 == 0 ? 0 : choice % 8 == 1 ? count - 1 : (int64_t)(random % count);
}

/* A warp to a sample. The allowance has a part for rounding the result, twice at most, and a part
 * for the sum, which tensor cores truncate as they go. At a K of 4,096 the second is under a tenth
 * of a typical term. */
static __global__ void __launch_bounds__(WARPS *WARP_SIZE) check_kernel(bool *right, Matmul op) {
    int sample = blockIdx.x * WARPS + threadIdx.x / WARP_SIZE, lane = threadIdx.x % WARP_SIZE;
    int64_t m = pick(sample, random_at(KEY_SAMPLES, 2 * sample), op.out.rows);
    int64_t n = pick(sample / 8, random_at(KEY_SAMPLES, 2 * sample + 1), op.out.cols);

    double product = 0, magnitude = 0;
    for (int64_t k = lane; k < matmul_depth(&op); k += WARP_SIZE) {
        double a = op.layout == MATMUL_TN ? read(op.a, k, m) : read(op.a, m, k);
        double b = op.layout == MATMUL_NT ? read(op.b, n, k) : read(op.b, k, n);
        product += a * b;
        magnitude += fabs(a * b);
    }
    product = warp_sum(product);
    magnitude = warp_sum(magnitude);
    if (lane != 0) return;

    bool narrow_out = op.out.dtype == DTYPE_BF16;
    double bias = op.bias.data ? read(op.bias, 0, n) : 0;
    float addend = op.addend.data ? made_up(KEY_OUT, m, n) : 0;
    if (narrow_out) addend = to_float(from_float<Bf16>(addend));
    double allowance =
        (narrow_out ? 0x1p-7 : 0x1p-22) * (fabs(product) + fabs(bias) + fabs(addend)) +
        (op.a.dtype == DTYPE_BF16 ? 0x1p-16 : 0x1p-19) * magnitude;
    right[sample] = fabs(read(op.out, m, n) - (product + bias + addend)) <= allowance;
}

bool trial_output_is_right(Device *dev, const Matmul *trial) {
    bool *verdicts = (bool *)cuda_device(dev)->workspace, right[SAMPLES];
    launch(dev, check_kernel, {SAMPLES / WARPS, WARPS * WARP_SIZE}, verdicts, *trial);
    device_copy(dev, STREAM_COMPUTE, right, verdicts, sizeof right);
    CUDA_CHECK(cudaStreamSynchronize(cuda_stream(dev)));
    return !memchr(right, false, sizeof right);
}
