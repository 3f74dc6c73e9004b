/* Attention without tensor cores, for fp32 and for any head size, stride and alignment. It is the
 * algorithm of flash_forward.cu and flash_backward.cu, with every operand kept in fp32.
 *
 * Tiling. A block of 4 warps owns 16 rows, 4 to a warp, and visits their columns 32 at a time.
 * For dot products a lane takes one column; for weighted sums it takes every 32nd element of the
 * head. Rows in shared memory are an odd number of words apart, so neither way has bank conflicts.
 *
 * Barriers. Each step has one before its tiles are overwritten and one after.
 *
 * Summation. Elements, columns and the heads of a group are all taken in rising order. */
#include "kernels/cuda/attention/work.cuh"

#define EACH_ROW(r) _Pragma("unroll") for (int r = 0; r < WARP_ROWS; r++)
#define EACH_PART(part) _Pragma("unroll") for (int part = 0; part < PARTS; part++)

namespace {

constexpr int WARPS = 4, WARP_ROWS = 4, BLOCK_ROWS = WARPS * WARP_ROWS, STEP = WARP_SIZE;
constexpr int THREADS = WARPS * WARP_SIZE, PARTS = ATTENTION_MAX_HEAD_DIM / WARP_SIZE;

using Column = float[WARP_ROWS];          /* a lane's column of its warp's rows */
using HeadSums = float[WARP_ROWS][PARTS]; /* a lane's elements of its warp's rows */

/* A Column for each thread, then the passing tiles, then the owned ones. */
extern __shared__ float4 plain_memory[];

HOST_DEVICE int pitch(const Attention &op) {
    return op.head_dim | 1;
}

size_t shared_bytes(const Attention &op, int owned_tiles) {
    return THREADS * sizeof(Column) +
           (size_t)(2 * STEP + owned_tiles * BLOCK_ROWS) * pitch(op) * sizeof(float);
}

DEVICE float *passing_tile(const Attention &op, int which) {
    return (float *)(plain_memory + THREADS) + which * STEP * pitch(op);
}

DEVICE float *owned_tile(const Attention &op, int which) {
    return passing_tile(op, 2) + which * BLOCK_ROWS * pitch(op);
}

DEVICE int64_t element_index(const Attention &op, const Tensor &t, int head, int token, int d) {
    return token * t.stride + head * op.head_dim + d;
}

DEVICE float element(const Attention &op, const Tensor &t, int head, int token, int d) {
    int64_t at = element_index(op, t, head, token, d);
    return t.dtype == DTYPE_F32 ? ((float *)t.data)[at] : to_float(((Bf16 *)t.data)[at]);
}

/* The block loads `count` rows of a head, and zeros after them. */
template <int ROWS>
DEVICE void load(float *tile, const Attention &op, const Tensor &t, int head, int token,
                 int count) {
#pragma unroll 1
    for (int d = lane_index(); d < op.head_dim; d += WARP_SIZE) {
#pragma unroll
        for (int pass = 0; pass < ROWS; pass += WARPS) {
            int i = pass + threadIdx.x / WARP_SIZE;
            tile[i * pitch(op) + d] = i < count ? element(op, t, head, token + i, d) : 0;
        }
    }
}

DEVICE void load_step(const Attention &op, const Tensor &a, const Tensor &b, int head, int token,
                      int count) {
    __syncthreads();
    load<STEP>(passing_tile(op, 0), op, a, head, token, count);
    load<STEP>(passing_tile(op, 1), op, b, head, token, count);
    __syncthreads();
}

/* The block's row that is this warp's r-th. */
DEVICE int warp_row(int r) {
    return threadIdx.x / WARP_SIZE * WARP_ROWS + r;
}

DEVICE void store(const Attention &op, const Tensor &t, int head, int token, int count,
                  const HeadSums &sums, float scale) {
    EACH_ROW(r) EACH_PART(part) {
        int d = part * WARP_SIZE + lane_index();
        if (warp_row(r) >= count || d >= op.head_dim) break;
        int64_t at = element_index(op, t, head, token + warp_row(r), d);
        if (t.dtype == DTYPE_F32)
            ((float *)t.data)[at] = sums[r][part] * scale;
        else
            ((Bf16 *)t.data)[at] = from_float<Bf16>(sums[r][part] * scale);
    }
}

/* The warp's rows of an owned tile, dotted with the lane's row of the passing tile `which`. */
DEVICE void dots(Column &out, const Attention &op, int which) {
    const float *owned = owned_tile(op, which) + warp_row(0) * pitch(op);
    const float *passing = passing_tile(op, which) + lane_index() * pitch(op);
    EACH_ROW(r) out[r] = 0;
    for (int d = 0; d < op.head_dim; d++)
        EACH_ROW(r) out[r] += owned[r * pitch(op) + d] * passing[d];
}

/* sums += the rows of the passing tile `which`, each weighted by the lane of its number. */
DEVICE void add_weighted(HeadSums &sums, const Attention &op, const Column &weights, int which) {
    float4 *exchange = plain_memory + threadIdx.x / WARP_SIZE * WARP_SIZE;
    __syncwarp();
    exchange[lane_index()] = {weights[0], weights[1], weights[2], weights[3]};
    __syncwarp();
    EACH_PART(part) {
        int d = part * WARP_SIZE + lane_index();
        if (d >= op.head_dim) break;
        const float *elements = passing_tile(op, which) + d;
#pragma unroll 4
        for (int j = 0; j < STEP; j++) {
            const float4 packed = exchange[j];
            const Column weight = {packed.x, packed.y, packed.z, packed.w};
            EACH_ROW(r) sums[r][part] += weight[r] * elements[j * pitch(op)];
        }
    }
}

/* What dropout multiplies a probability by. */
DEVICE float kept(const Attention &op, DropoutRule dropout, int sequence, int head, int query,
                  int key) {
    if (!dropout.is_on()) return 1;
    return dropout.drops(dropout_key(op, sequence, head, query), key) ? 0 : dropout.kept_scale;
}

__global__ void __launch_bounds__(THREADS)
    plain_forward(const Attention op, const DropoutRule dropout, int64_t first_slot_of_grid) {
    const Work work = find_work<Owns::QUERIES, BLOCK_ROWS>(op, first_slot_of_grid);
    if (work.rows == 0) return;
    const int kv_head = work.head / group_size(op), token = work.q_start + work.row;
    load<BLOCK_ROWS>(owned_tile(op, 0), op, op.q, work.head, token, work.rows);

    HeadSums out = {};
    Column peak, total = {}, p;
    EACH_ROW(r) peak[r] = -INFINITY;
    for (int first = work.first; first < work.end; first += STEP) {
        load_step(op, op.k, op.v, kv_head, work.k_start + first, work.end - first);
        if (work.band.from(work.row + warp_row(0), first).misses(WARP_ROWS, STEP)) continue;
        dots(p, op, 0);
        EACH_ROW(r) {
            int query = work.row + warp_row(r), key = first + lane_index();
            float score = work.band.sees(query, key) ? p[r] * op.scale : -INFINITY;
            float top = fmaxf(peak[r], warp_max(score)), base = top == -INFINITY ? 0 : top;
            float shrink = expf(peak[r] - base), weight = expf(score - base);
            peak[r] = top;
            total[r] = total[r] * shrink + weight;
            p[r] = weight * kept(op, dropout, work.sequence, work.head, query, key);
            EACH_PART(part) out[r][part] *= shrink;
        }
        add_weighted(out, op, p, 1);
    }

    EACH_ROW(r) {
        float sum = warp_sum(total[r]), factor = sum == 0 ? 0 : 1 / sum;
        EACH_PART(part) out[r][part] *= factor;
        if (warp_row(r) < work.rows && lane_index() == 0)
            *statistic(op.lse, work.head, token + warp_row(r)) = peak[r] + logf(sum);
    }
    store(op, op.out, work.head, token, work.rows, out, 1);
}

__global__ void __launch_bounds__(THREADS)
    plain_query_gradients(const Attention op, const AttentionGrad grad, const DropoutRule dropout,
                          int64_t first_slot_of_grid) {
    const Work work = find_work<Owns::QUERIES, BLOCK_ROWS>(op, first_slot_of_grid);
    if (work.rows == 0) return;
    const int kv_head = work.head / group_size(op), token = work.q_start + work.row;
    load<BLOCK_ROWS>(owned_tile(op, 0), op, op.q, work.head, token, work.rows);
    load<BLOCK_ROWS>(owned_tile(op, 1), op, grad.dout, work.head, token, work.rows);

    Column lse = {}, delta = {}, scores, ds;
    EACH_ROW(r) {
        if (warp_row(r) >= work.rows) break;
        const int at = token + warp_row(r);
#pragma unroll 1
        for (int d = lane_index(); d < op.head_dim; d += WARP_SIZE)
            delta[r] +=
                element(op, op.out, work.head, at, d) * element(op, grad.dout, work.head, at, d);
        delta[r] = warp_sum(delta[r]);
        lse[r] = *statistic(op.lse, work.head, at);
        if (lane_index() == 0) *statistic(grad.delta, work.head, at) = delta[r];
    }

    HeadSums dq = {};
    for (int first = work.first; first < work.end; first += STEP) {
        load_step(op, op.k, op.v, kv_head, work.k_start + first, work.end - first);
        if (work.band.from(work.row + warp_row(0), first).misses(WARP_ROWS, STEP)) continue;
        dots(scores, op, 0);
        dots(ds, op, 1);
        EACH_ROW(r) {
            int query = work.row + warp_row(r), key = first + lane_index();
            float p = work.band.sees(query, key) ? expf(scores[r] * op.scale - lse[r]) : 0;
            ds[r] =
                p * (ds[r] * kept(op, dropout, work.sequence, work.head, query, key) - delta[r]);
        }
        add_weighted(dq, op, ds, 0);
    }
    store(op, grad.dq, work.head, token, work.rows, dq, op.scale);
}

__global__ void __launch_bounds__(THREADS)
    plain_key_gradients(const Attention op, const AttentionGrad grad, const DropoutRule dropout,
                        int64_t first_slot_of_grid) {
    const Work work = find_work<Owns::KEYS, BLOCK_ROWS>(op, first_slot_of_grid);
    if (work.rows == 0) return;
    const int token = work.k_start + work.row;
    load<BLOCK_ROWS>(owned_tile(op, 0), op, op.k, work.head, token, work.rows);
    load<BLOCK_ROWS>(owned_tile(op, 1), op, op.v, work.head, token, work.rows);

    HeadSums dk = {}, dv = {};
    Column p, ds;
    for (int head = work.head * group_size(op); head < (work.head + 1) * group_size(op); head++) {
        for (int first = work.first; first < work.end; first += STEP) {
            load_step(op, op.q, grad.dout, head, work.q_start + first, work.end - first);
            if (work.band.from(work.row + warp_row(0), first).misses(WARP_ROWS, STEP)) continue;
            const int query = first + lane_index(), at = work.q_start + min(query, work.end - 1);
            const float lse = *statistic(op.lse, head, at),
                        delta = *statistic(grad.delta, head, at);
            dots(p, op, 0);
            dots(ds, op, 1);
            EACH_ROW(r) {
                int key = work.row + warp_row(r);
                float weight = work.band.sees(key, query) ? expf(p[r] * op.scale - lse) : 0;
                float factor = kept(op, dropout, work.sequence, head, query, key);
                ds[r] = weight * (ds[r] * factor - delta);
                p[r] = weight * factor;
            }
            add_weighted(dk, op, ds, 0);
            add_weighted(dv, op, p, 1);
        }
    }
    store(op, grad.dk, work.head, token, work.rows, dk, op.scale);
    store(op, grad.dv, work.head, token, work.rows, dv, 1);
}

} // namespace

void plain_attention(Device *dev, const Attention *op) {
    launch_work<Owns::QUERIES, BLOCK_ROWS>(dev, plain_forward, THREADS, shared_bytes(*op, 1), *op,
                                           DropoutRule(*op));
}

void plain_attention_backward(Device *dev, const Attention *op, const AttentionGrad *grad) {
    launch_work<Owns::QUERIES, BLOCK_ROWS>(dev, plain_query_gradients, THREADS,
                                           shared_bytes(*op, 2), *op, *grad, DropoutRule(*op));
    launch_work<Owns::KEYS, BLOCK_ROWS>(dev, plain_key_gradients, THREADS, shared_bytes(*op, 2),
                                        *op, *grad, DropoutRule(*op));
}
