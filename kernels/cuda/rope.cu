/* Rotary positions fused with the RMSNorm of each head.
 *
 * A head belongs to a few neighbouring lanes, a power of two. Each holds a pack of the head's first
 * half and the pack that it pairs with, so the head is read once and only the norm's sums cross
 * lanes. blockIdx.x walks the tokens and a thread keeps its place in the row. */
#include "kernels/cuda/reduce.cuh"

constexpr int MAX_THREADS = 256;

template <typename T>
struct Halves {
    Pack<T> first, second;
};

/* A thread's part of every row. Spare threads have no elements, but take part in the shuffles. */
struct HeadPart {
    int lanes, half, head, offset, count;

    DEVICE HeadPart(const Rope &op, int lanes_per_head)
        : lanes(lanes_per_head), half(op.head_dim / 2) {
        int thread = blockIdx.y * blockDim.x + threadIdx.x;
        head = thread / lanes;
        offset = thread % lanes * PACK;
        count = head < op.heads + op.kv_heads ? half - offset : 0;
    }

    template <typename T>
    DEVICE T *start_in(const Tensor &t, int64_t row) const {
        return address<T>(t, row, head * 2 * half);
    }

    template <typename T>
    DEVICE Halves<T> load(const T *head_start) const {
        return {Pack<T>::load(head_start + offset, count),
                Pack<T>::load(head_start + half + offset, count)};
    }

    template <typename T>
    DEVICE void store(T *head_start, const float (&first)[PACK],
                      const float (&second)[PACK]) const {
        Pack<T>::rounded(first).store(head_start + offset, count);
        Pack<T>::rounded(second).store(head_start + half + offset, count);
    }

    DEVICE float mean(float value) const {
        for (int step = lanes / 2; step > 0; step /= 2)
            value += __shfl_xor_sync(ALL_LANES, value, step);
        return value / (float)(2 * half);
    }

    template <typename T>
    DEVICE float rstd(const Halves<T> &x, float eps) const {
        float squares = 0;
        FOR_EACH (i, PACK) squares += x.first[i] * x.first[i] + x.second[i] * x.second[i];
        return rsqrtf(mean(squares) + eps);
    }

    template <typename T>
    DEVICE Halves<T> norm_weight(const Rope &op) const {
        return load((const T *)(head < op.heads ? op.q_norm.data : op.k_norm.data));
    }

    /* Cosines, then sines. */
    DEVICE Halves<float> angles(const Rope &op, int64_t row) const {
        return load(address<float>(op.angles, *address<int32_t>(op.positions, 0, row), 0));
    }
};

template <typename T>
static __global__ void __launch_bounds__(MAX_THREADS)
    rope_kernel(Rope op, Tensor out, Tensor in, int lanes) {
    HeadPart part(op, lanes);
    int64_t row = blockIdx.x;
    Halves<T> x = part.load(part.start_in<T>(in, row));
    auto [cosine, sine] = part.angles(op, row);

    float first[PACK], second[PACK];
    FOR_EACH (i, PACK) first[i] = x.first[i], second[i] = x.second[i];
    if (op.q_norm.data) {
        Halves<T> weight = part.norm_weight<T>(op);
        float rstd = part.rstd(x, op.eps);
        FOR_EACH (i, PACK) first[i] *= rstd * weight.first[i], second[i] *= rstd * weight.second[i];
    }
    FOR_EACH (i, PACK) {
        float turned = first[i] * cosine[i] - second[i] * sine[i];
        second[i] = second[i] * cosine[i] + first[i] * sine[i];
        first[i] = turned;
    }
    part.store(part.start_in<T>(out, row), first, second);
}

/* Takes (first, second) from the gradient of the norm's output to that of x, as rmsnorm.cu does. */
template <typename T>
static DEVICE void norm_backward(const HeadPart &part, float (&first)[PACK], float (&second)[PACK],
                                 float (&dweight)[2][PACK], const Halves<T> &x, const Rope &op) {
    Halves<T> weight = part.norm_weight<T>(op);
    float rstd = part.rstd(x, op.eps), dot = 0;
    FOR_EACH (i, PACK) {
        dweight[0][i] += first[i] * (x.first[i] * rstd);
        dweight[1][i] += second[i] * (x.second[i] * rstd);
        first[i] *= weight.first[i];
        second[i] *= weight.second[i];
        dot += first[i] * x.first[i] + second[i] * x.second[i];
    }
    float pull = part.mean(dot) * rstd * rstd;
    FOR_EACH (i, PACK) {
        first[i] = rstd * (first[i] - x.first[i] * pull);
        second[i] = rstd * (second[i] - x.second[i] * pull);
    }
}

/* `partials` is (H + G) heads of gridDim.x rows of D, or NULL when no norm is trained. */
template <typename T>
static __global__ void __launch_bounds__(MAX_THREADS)
    rope_backward_kernel(Rope op, Tensor d, float *partials, Tensor in, int lanes) {
    HeadPart part(op, lanes);
    float dweight[2][PACK] = {};
    for (int64_t row = blockIdx.x; row < d.rows; row += gridDim.x) {
        Halves<T> dout = part.load(part.start_in<T>(d, row)), x = {};
        if (op.q_norm.data) x = part.load(part.start_in<T>(in, row));
        auto [cosine, sine] = part.angles(op, row);

        float first[PACK], second[PACK];
        FOR_EACH (i, PACK) {
            first[i] = dout.first[i] * cosine[i] + dout.second[i] * sine[i];
            second[i] = dout.second[i] * cosine[i] - dout.first[i] * sine[i];
        }
        if (op.q_norm.data) norm_backward(part, first, second, dweight, x, op);
        part.store(part.start_in<T>(d, row), first, second);
    }
    if (partials)
        part.store(partials + ((int64_t)part.head * gridDim.x + blockIdx.x) * op.head_dim,
                   dweight[0], dweight[1]);
}

static int lanes_per_head(const Rope *op) {
    int lanes = 1;
    while (lanes * PACK < op->head_dim / 2) lanes *= 2;
    return lanes;
}

static Grid grid_of_heads(const Rope *op, int64_t row_blocks) {
    int row_threads = (op->heads + op->kv_heads) * lanes_per_head(op);
    unsigned blocks = blocks_for(row_threads, MAX_THREADS);
    return {dim3(blocks_for(row_blocks, 1), blocks),
            (int)round_up(ceil_div(row_threads, blocks), WARP_SIZE)};
}

void cuda_rope(Device *dev, const Rope *op, Tensor out, Tensor x) {
    launch(dev, FOR_DTYPE(x.dtype, rope_kernel), grid_of_heads(op, x.rows), *op, out, x,
           lanes_per_head(op));
}

void cuda_rope_backward(Device *dev, const Rope *op, Tensor d, Tensor dq_norm, Tensor dk_norm,
                        Tensor x) {
    Tensor partials = {};
    if (dq_norm.data) partials = partial_sums(cuda_device(dev)->workspace, d.rows, d.cols);
    launch(dev, FOR_DTYPE(d.dtype, rope_backward_kernel),
           grid_of_heads(op, partials.data ? partials.rows : d.rows), *op, d,
           (float *)partials.data, x, lanes_per_head(op));
    if (!partials.data) return;

    int64_t q_rows = op->heads * partials.rows, k_rows = op->kv_heads * partials.rows;
    cuda_column_sum(dev, dq_norm, tensor_carve(partials, 0, q_rows, op->head_dim));
    cuda_column_sum(dev, dk_norm,
                    tensor_carve(partials, q_rows * op->head_dim, k_rows, op->head_dim));
}
