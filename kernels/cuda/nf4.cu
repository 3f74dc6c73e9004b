/* NF4 to bf16 or fp32. A block takes one group of the matrix, whose 256 scales its threads work out
 * once, one each. Then a thread turns a word of codes into a pack, so that a warp's loads and its
 * stores are both unbroken runs. The 16 levels lie in 16 banks, so looking them up never conflicts.
 */
#include "kernels/cuda/pack.cuh"

constexpr int THREADS = NF4_GROUP, GROUP_VALUES = NF4_GROUP * NF4_BLOCK;
constexpr int PASSES = GROUP_VALUES / (THREADS * PACK);

static __device__ const float level_values[NF4_LEVELS] = NF4_LEVEL_VALUES;

/* nf4_scale, with its two roundings. */
static DEVICE float scale_of(const Nf4Parts &w, int64_t block) {
    if (!w.scale_codes) return w.scales[block];
    float centred = dynamic8_value(DYNAMIC8_SIGNED, w.scale_codes[block]);
    return __fadd_rn(__fmul_rn(centred, w.scales[block / NF4_GROUP]), *w.mean);
}

/* `out` gets the matrix's values from `first` up to `end`. */
template <typename T>
static __global__ void __launch_bounds__(THREADS)
    nf4_dequantize_kernel(T *out, Nf4Parts w, int64_t first, int64_t end) {
    __shared__ float levels[NF4_LEVELS], scales[NF4_GROUP];
    int64_t start = (first / GROUP_VALUES + blockIdx.x) * GROUP_VALUES;
    auto offset_in = [](int pass) { return (pass * THREADS + (int)threadIdx.x) * PACK; };

    uint32_t words[PASSES];
    FOR_EACH (pass, PASSES) {
        int64_t at = start + offset_in(pass);
        words[pass] = at < end ? *(const uint32_t *)(w.codes + at / 2) : 0;
    }
    int64_t block = start / NF4_BLOCK + threadIdx.x;
    scales[threadIdx.x] = block * NF4_BLOCK < end ? scale_of(w, block) : 0.0f;
    if (threadIdx.x < NF4_LEVELS) levels[threadIdx.x] = level_values[threadIdx.x];
    __syncthreads();

    FOR_EACH (pass, PASSES) {
        int64_t at = start + offset_in(pass);
        float scale = scales[offset_in(pass) / NF4_BLOCK], values[PACK];
        FOR_EACH (i, PACK) values[i] = levels[words[pass] >> (i ^ 1) * 4 & 15] * scale;
        Pack<T> pack = Pack<T>::rounded(values);
        if (at >= first) {
            pack.store(out + (at - first), (int)min_i64(end - at, PACK));
        } else {
            FOR_EACH (i, PACK)
                if (at + i >= first && at + i < end) out[at + i - first] = pack.element(i);
        }
    }
}

template <typename T>
static void dequantize(Device *dev, Tensor out, Nf4 w, int64_t first) {
    int64_t end = first + tensor_count(out);
    Grid grid = {blocks_for(end - first / GROUP_VALUES * GROUP_VALUES, GROUP_VALUES), THREADS};
    launch(dev, nf4_dequantize_kernel<T>, grid, (T *)out.data, nf4_parts(w), first, end);
}

void cuda_nf4_dequantize(Device *dev, Tensor out, Nf4 w, int64_t first_row) {
    FOR_DTYPE(out.dtype, dequantize)(dev, out, w, first_row * w.cols);
}
