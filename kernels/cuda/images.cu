/* Patches of images, and their merging. */
#include "kernels/cuda/pack.cuh"

/* A thread to a pack of the output. */
template <typename T>
static __global__ void __launch_bounds__(PACK_THREADS)
    patches_kernel(Patches op, Tensor out, Tensor pixels) {
    auto [row, col] = place_in(out);
    int count = elements_at(out, row, col), run = op.size * IMAGE_CHANNELS;
    int64_t across = pixels.cols / run;
    const uint8_t *corner = address<uint8_t>(pixels, row / across * op.size, row % across * run);
    float values[PACK];
    FOR_EACH (i, PACK) {
        int at = (int)col + i;
        float level = i < count ? corner[at / run * pixels.stride + at % run] : 0;
        values[i] = fmaf(level, op.scale, op.offset);
    }
    store<T>(out, row, col, values);
}

void cuda_image_patches(Device *dev, const Patches *op, Tensor out, Tensor pixels) {
    launch(dev, FOR_DTYPE(out.dtype, patches_kernel), grid_of_packs(out), *op, out, pixels);
}

/* A thread takes the same pack of four patches, which make four packs of their token. */
template <typename T>
static __global__ void __launch_bounds__(PACK_THREADS)
    shuffle_kernel(PixelShuffle op, Tensor work) {
    auto [row, col] = place_in(work);
    if (row >= work.rows) return;
    Pack<T> fine[4] = {}, coarse[4] = {};
    if (op.merges) {
        FOR_EACH (k, 4) fine[k] = load<T>(op.fine, shuffle_fine_row(&op, row, k), col);
        FOR_EACH (i, 4 * PACK) coarse[i / PACK].put(i % PACK, fine[i % 4].element(i / 4));
        FOR_EACH (k, 4) store(op.coarse, row, 4 * col + k * PACK, coarse[k]);
    } else {
        FOR_EACH (k, 4) coarse[k] = load<T>(op.coarse, row, 4 * col + k * PACK);
        FOR_EACH (i, 4 * PACK) fine[i % 4].put(i / 4, coarse[i / PACK].element(i % PACK));
        FOR_EACH (k, 4) store(op.fine, shuffle_fine_row(&op, row, k), col, fine[k]);
    }
}

void cuda_shuffle_pixels(Device *dev, const PixelShuffle *op) {
    Tensor work = tensor_cols(op->coarse, 0, op->fine.cols);
    launch(dev, FOR_DTYPE(work.dtype, shuffle_kernel), grid_of_packs(work), *op, work);
}
