/* The two resamplers that GR00T's images pass through. `out` must not be `in`. */
#pragma once

#include "base/alloc.h"
#include "data/image/image.h"

/* Words are floats or 32-bit integers, as the filter chooses. */
typedef VECTOR(uint32_t) Words;

/* Along one axis, output j weighs the `count` inputs from first[j] on. */
typedef struct {
    int outputs, count;
    VECTOR(int) first;
    Words weights;
} Taps;

/* Working memory, which only grows. Start from {0}. */
typedef struct {
    Taps across, down;
    Words wide_row, ring, sums;
    VECTOR(const void *) rows;
} Resizer;

/* OpenCV's INTER_AREA. */
void resize_area(Image *out, const Image *in, int width, int height, Resizer *resizer);
/* Pillow's BICUBIC. */
void resize_cubic(Image *out, const Image *in, int width, int height, Resizer *resizer);
void resizer_free(Resizer *resizer);
