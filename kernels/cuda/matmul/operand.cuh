/* One operand of the tensor-core product, on its way from global memory to mma fragments.
 *
 * Call the dimension that is not summed over (M for a, N for b) the outer one. A tile lies in
 * shared memory as it does in global memory: rows run along K if K_MAJOR, else along the outer
 * dimension, and then ldmatrix transposes on the way out. That is the only difference between the
 * layouts. */
#pragma once

#include "kernels/cuda/pack.cuh"

enum class Side { A, B };

template <Side SIDE, bool K_MAJOR, int OUTER, int DEPTH, int THREADS>
class Operand {
    static constexpr int CHUNK = 8; /* elements in 16 bytes */
    static constexpr int ROWS = K_MAJOR ? OUTER : DEPTH, COLS = K_MAJOR ? DEPTH : OUTER;
    static constexpr int ROW_CHUNKS = COLS / CHUNK, ROW_BYTES = COLS * sizeof(Bf16);
    static constexpr int PASS_ROWS = THREADS / ROW_CHUNKS; /* copied at once by the block */
    static_assert(PASS_ROWS % 8 == 0 && ROWS % PASS_ROWS == 0, "every pass has the same swizzle");
    static_assert((COLS & (COLS - 1)) == 0, "stepping along a row is an exclusive or");

    const Bf16 *source; /* this thread's first chunk of the next tile */
    int64_t stride;
    int rows_left, cols_left; /* from there to the tensor's edges */
    uint32_t copy_offset, fragment_offset;

  public:
    static constexpr int BYTES = ROWS * ROW_BYTES;

    /* The block's tiles start at `block_outer`, and this warp's part of them at `warp_outer`. */
    DEVICE Operand(const Tensor &t, int64_t block_outer, int warp_outer) : stride(t.stride) {
        int row = threadIdx.x / ROW_CHUNKS, chunk = threadIdx.x % ROW_CHUNKS;
        int64_t first_row = row + (K_MAJOR ? block_outer : 0);
        int64_t first_col = chunk * CHUNK + (K_MAJOR ? 0 : block_outer);
        source = address<Bf16>(t, first_row, first_col);
        rows_left = (int)(t.rows - first_row);
        cols_left = (int)(t.cols - first_col);
        copy_offset = swizzle<ROW_CHUNKS>(row, chunk);

        /* A fragment is 16 x 16, in four 8 x 8 matrices. They come in the order that mma takes its
         * registers: down the outer dimension first for a, along K first for b. */
        int lane = threadIdx.x % WARP_SIZE, matrix = lane / 8;
        int outer = warp_outer + 8 * (SIDE == Side::A ? matrix % 2 : matrix / 2);
        int k = 8 * (SIDE == Side::A ? matrix / 2 : matrix % 2);
        fragment_offset = K_MAJOR ? swizzle<ROW_CHUNKS>(outer + lane % 8, k / CHUNK)
                                  : swizzle<ROW_CHUNKS>(k + lane % 8, outer / CHUNK);
    }

    /* Starts copying the next tile along K. What lies past an edge arrives as zeros and is never
     * read from global memory, so ragged sizes, and tiles past the last, need no other care. */
    DEVICE void copy_next(uint32_t tile) {
        int bytes = min(max(cols_left, 0), CHUNK) * (int)sizeof(Bf16);
        FOR_EACH (pass, ROWS / PASS_ROWS) {
            int row = pass * PASS_ROWS;
            cp_async(tile + copy_offset + row * ROW_BYTES, source + row * stride,
                     row < rows_left ? bytes : 0);
        }
        if constexpr (K_MAJOR)
            source += DEPTH, cols_left -= DEPTH;
        else
            source += DEPTH * stride, rows_left -= DEPTH;
    }

    /* Loads the warp's fragments for elements 16 step to 16 step + 15 of the tile's depth. */
    template <int COUNT>
    DEVICE void load_fragments(uint32_t (&fragments)[COUNT][4], uint32_t tile, int step) const {
        FOR_EACH (i, COUNT) {
            int down = K_MAJOR ? i : step, along = K_MAJOR ? step : i;
            uint32_t at = tile + (fragment_offset ^ along * 32) + down * 16 * ROW_BYTES;
            if constexpr (K_MAJOR)
                ldmatrix(fragments[i], at);
            else
                ldmatrix_trans(fragments[i], at);
        }
    }
};
