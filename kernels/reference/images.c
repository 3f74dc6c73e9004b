/* Reference patches and their merging. */
#include "kernels/reference/reference.h"

void reference_image_patches(Device *dev, const Patches *op, Tensor out, Tensor pixels) {
    (void)dev;
    int64_t run = (int64_t)op->size * IMAGE_CHANNELS, across = pixels.cols / run;
    for (int64_t y = 0; y < pixels.rows; y++)
        for (int64_t x = 0; x < pixels.cols; x++)
            put(out, y / op->size * across + x / run, y % op->size * run + x % run,
                *(const uint8_t *)tensor_at(pixels, y, x) * (double)op->scale + op->offset);
}

void reference_shuffle_pixels(Device *dev, const PixelShuffle *op) {
    (void)dev;
    for (int64_t n = 0; n < op->fine.rows; n++) {
        int64_t i = n / op->across, j = n % op->across, row = i / 2 * (op->across / 2) + j / 2;
        for (int64_t c = 0; c < op->fine.cols; c++) {
            int64_t col = 4 * c + 2 * (i % 2) + j % 2;
            if (op->merges)
                put(op->coarse, row, col, get(op->fine, n, c));
            else
                put(op->fine, n, c, get(op->coarse, row, col));
        }
    }
}
