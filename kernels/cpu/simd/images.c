/* Patches of images, and their merging. */
#include "kernels/cpu/simd/level.h"

typedef struct {
    const Patches *op;
    Tensor out, pixels;
} Cut;

static void cut_patches(const void *context, Range patches) {
    const Cut *job = context;
    int64_t size = job->op->size, run = size * IMAGE_CHANNELS, across = job->pixels.cols / run;
    for (int64_t n = patches.first; n < patches.end; n++)
        for (int64_t y = 0; y < size; y++) {
            const uint8_t *levels = tensor_at(job->pixels, n / across * size + y, n % across * run);
            Row out = row_part(row_of(job->out, n), y * run, run);
            for (int64_t i = 0; i < run; i += LANES) {
                Vec x = {0};
                for (int64_t lane = 0; lane < min_i64(LANES, run - i); lane++)
                    x[lane] = (float)(levels[i + lane] * (double)job->op->scale + job->op->offset);
                row_store(out, i, x);
            }
        }
}

void cpu_image_patches(Device *dev, const Patches *op, Tensor out, Tensor pixels) {
    cpu_for(cpu_of(dev), out.rows, out.cols, cut_patches, &(Cut){op, out, pixels});
}

/* Inlined with a constant size, so that an element moves in one instruction. */
INLINE void shuffle_row(const PixelShuffle *op, int64_t row, size_t size) {
    for (int corner = 0; corner < 4; corner++) {
        char *fine = tensor_at(op->fine, shuffle_fine_row(op, row, corner), 0);
        char *coarse = tensor_at(op->coarse, row, corner);
        size_t bytes = (size_t)op->fine.cols * size;
        if (op->merges)
            for (size_t at = 0; at < bytes; at += size) memcpy(coarse + 4 * at, fine + at, size);
        else
            for (size_t at = 0; at < bytes; at += size) memcpy(fine + at, coarse + 4 * at, size);
    }
}

static void shuffle_rows(const void *job, Range rows) {
    const PixelShuffle *op = job;
    for (int64_t row = rows.first; row < rows.end; row++) {
        if (op->fine.dtype == DTYPE_F32)
            shuffle_row(op, row, sizeof(float));
        else
            shuffle_row(op, row, sizeof(Bf16));
    }
}

void cpu_shuffle_pixels(Device *dev, const PixelShuffle *op) {
    cpu_for(cpu_of(dev), op->coarse.rows, op->coarse.cols, shuffle_rows, op);
}
