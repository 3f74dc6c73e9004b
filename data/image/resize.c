/* Each filter goes across and then down, with the roundings and the order of sums of the library
 * that it matches. Rows are filtered across just before they are needed, into a ring that stays in
 * cache. Across, a pixel is one vector of R, G, B and a spare lane; down, a row is a flat array. */
#include "data/image/resize.h"

#include <math.h>
#include <string.h>

#include "data/image/pixels.h"

typedef float FloatPixel __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t IntPixel __attribute__((vector_size(16), aligned(4), may_alias));

typedef struct {
    void (*plan)(Taps *taps, int inputs, int outputs);
    /* `wide` is scratch for the row as words, with room for taps past its end. */
    void (*across)(void *out, void *wide, const uint8_t *row, int width, const Taps *taps);
    void (*down)(uint8_t *out, void *sums, const void *const *rows, const void *weights, int count,
                 int length);
} Filter;

/* Returns the weights, all zero. */
static void *start_taps(Taps *taps, int outputs, int count) {
    size_t words = (size_t)outputs * count;
    taps->outputs = outputs;
    taps->count = count;
    vector_reserve(&taps->first, (size_t)outputs);
    return memset(vector_reserve(&taps->weights, words), 0, words * sizeof(uint32_t));
}

/* OpenCV's, which is not always inputs / outputs to the last bit. */
static double area_step(int inputs, int outputs) {
    return 1 / ((double)outputs / inputs);
}

/* ---- Shrinking by area: the mean over each output's extent, in floats ---- */

static void plan_shrink(Taps *taps, int inputs, int outputs) {
    const double sliver = 1e-3; /* a smaller overlap is ignored */
    double step = area_step(inputs, outputs);
    int count = 1;
    for (int j = 0; j < outputs; j++)
        count = (int)max_i64(count, (int)ceil(j * step + step - sliver) - (int)(j * step + sliver));
    float *weights = start_taps(taps, outputs, count);
    for (int j = 0; j < outputs; j++) {
        double start = j * step, end = fmin(start + step, inputs);
        int first = taps->first.items[j] = (int)(start + sliver);
        for (int t = 0; t < count; t++) {
            double overlap = fmin(first + t + 1, end) - fmax(first + t, start);
            if (overlap > sliver) weights[j * count + t] = (float)(overlap / (end - start));
        }
    }
}

PIXEL_LOOP static void shrink_across(void *out, void *wide, const uint8_t *row, int width,
                                     const Taps *taps) {
    float *restrict in = wide;
    for (int i = 0; i < 3 * width; i++) in[i] = row[i];
    memset(in + 3 * width, 0, 3 * sizeof(float) * (taps->count + 1));
    const float *weights = (const float *)taps->weights.items;
    const int *first = taps->first.items, count = taps->count, outputs = taps->outputs;
    for (int j = 0; j < outputs; j++) {
        FloatPixel sum = {0};
        for (int t = 0; t < count; t++) sum += *(FloatPixel *)&in[3 * (first[j] + t)] * *weights++;
        *(FloatPixel *)((float *)out + 3 * j) = sum;
    }
}

PIXEL_LOOP static void sum_float_rows(float *restrict sums, const void *const *rows,
                                      const float *weights, int count, int length) {
    memset(sums, 0, length * sizeof *sums);
    for (int t = 0; t < count; t++) {
        const float *row = rows[t], weight = weights[t];
        for (int i = 0; i < length; i++) sums[i] += row[i] * weight;
    }
}

PIXEL_LOOP static void shrink_down(uint8_t *restrict out, void *sums, const void *const *rows,
                                   const void *weights, int count, int length) {
    sum_float_rows(sums, rows, weights, count, length);
    for (int i = 0; i < length; i++) out[i] = clip_byte(nearest(((float *)sums)[i]));
}

/* OpenCV rounds ties up when it halves both sides, and a quarter of those means are ties. */
PIXEL_LOOP static void halve_down(uint8_t *restrict out, void *sums, const void *const *rows,
                                  const void *weights, int count, int length) {
    sum_float_rows(sums, rows, weights, count, length);
    for (int i = 0; i < length; i++) out[i] = (uint8_t)(int32_t)(((float *)sums)[i] + 0.5F);
}

/* ---- Integer filters ---- */

/* Taps past the row's end see its last pixel. */
PIXEL_LOOP static void sum_int_across(void *out, void *wide, const uint8_t *row, int width,
                                      const Taps *taps) {
    int32_t *restrict in = wide;
    for (int i = 0; i < 3 * width; i++) in[i] = row[i];
    for (int i = 0; i < 3 * (taps->count + 1); i++) in[3 * width + i] = row[3 * width - 3 + i % 3];
    const int32_t *weights = (const int32_t *)taps->weights.items;
    const int *first = taps->first.items, count = taps->count, outputs = taps->outputs;
    for (int j = 0; j < outputs; j++) {
        IntPixel sum = {0};
        for (int t = 0; t < count; t++) sum += *(IntPixel *)&in[3 * (first[j] + t)] * *weights++;
        *(IntPixel *)((int32_t *)out + 3 * j) = sum;
    }
}

/* ---- Enlarging by area: two taps of 11 bits ---- */

static void plan_enlarge(Taps *taps, int inputs, int outputs) {
    enum { ONE = 2048 };
    int32_t *weights = start_taps(taps, outputs, 2);
    for (int j = 0; j < outputs; j++) {
        int first = taps->first.items[j] = (int)(j * area_step(inputs, outputs));
        float beyond = (float)fmax(0, j + 1 - (first + 1) * ((double)outputs / inputs));
        weights[2 * j + 1] = nearest((beyond - floorf(beyond)) * ONE);
        weights[2 * j] = ONE - weights[2 * j + 1];
    }
}

PIXEL_LOOP static void enlarge_down(uint8_t *restrict out, void *sums, const void *const *rows,
                                    const void *weights, int count, int length) {
    (void)sums, (void)count;
    const int32_t *upper = rows[0], *lower = rows[1];
    const int32_t a = ((const int32_t *)weights)[0], b = ((const int32_t *)weights)[1];
    for (int i = 0; i < length; i++)
        out[i] = (uint8_t)(((a * (upper[i] >> 4) >> 16) + (b * (lower[i] >> 4) >> 16) + 2) >> 2);
}

/* ---- Cubic: weights of 22 bits, and bytes between the passes ---- */

enum { CUBIC_BITS = 22 };

static double cubic(double x) {
    const double a = -0.5;
    x = fabs(x);
    return x < 1   ? ((a + 2) * x - (a + 3)) * x * x + 1
           : x < 2 ? (((x - 5) * x + 8) * x - 4) * a
                   : 0;
}

static void plan_cubic(Taps *taps, int inputs, int outputs) {
    double step = (double)inputs / outputs, reach = 2 * fmax(step, 1),
           narrowing = 1 / fmax(step, 1);
    int count = (int)(2 * reach) + 1;
    int32_t *weights = start_taps(taps, outputs, count);
    for (int j = 0; j < outputs; j++) {
        double centre = (j + 0.5) * step, total = 0;
        int first = taps->first.items[j] = (int)fmax(centre - reach + 0.5, 0);
        int end = (int)min_i64((int)fmin(centre + reach + 0.5, inputs), first + count);
        for (int i = first; i < end; i++) total += cubic((i - centre + 0.5) * narrowing);
        for (int i = first; i < end; i++)
            weights[j * count + i - first] =
                (int32_t)lround(cubic((i - centre + 0.5) * narrowing) / total * (1 << CUBIC_BITS));
    }
}

static inline uint8_t cubic_byte(int32_t sum) {
    return clip_byte((sum + (1 << (CUBIC_BITS - 1))) >> CUBIC_BITS);
}

PIXEL_LOOP static void cubic_across(void *out, void *wide, const uint8_t *row, int width,
                                    const Taps *taps) {
    sum_int_across(out, wide, row, width, taps);
    int32_t *values = out;
    for (int i = 0, length = 3 * taps->outputs; i < length; i++) values[i] = cubic_byte(values[i]);
}

PIXEL_LOOP static void cubic_down(uint8_t *restrict out, void *scratch, const void *const *rows,
                                  const void *weights, int count, int length) {
    int32_t *restrict sums = memset(scratch, 0, length * sizeof *sums);
    for (int t = 0; t < count; t++) {
        const int32_t *row = rows[t], weight = ((const int32_t *)weights)[t];
        for (int i = 0; i < length; i++) sums[i] += row[i] * weight;
    }
    for (int i = 0; i < length; i++) out[i] = cubic_byte(sums[i]);
}

/* ---- The walk ---- */

static void resize(Image *out, const Image *in, int width, int height, Filter filter, Resizer *r) {
    if (width == in->width && height == in->height) {
        image_copy(out, in);
        return;
    }
    image_set_size(out, width, height);
    filter.plan(&r->across, in->width, width);
    filter.plan(&r->down, in->height, height);
    int count = r->down.count;
    size_t stride = (size_t)round_up(3 * width + 1, 16); /* the last pixel's spare lane */
    uint32_t *ring = vector_reserve(&r->ring, stride * count);
    vector_reserve(&r->wide_row, 3 * (size_t)(in->width + r->across.count + 1));
    vector_reserve(&r->sums, stride);
    vector_reserve(&r->rows, (size_t)count);

    for (int y = 0, filtered = 0; y < height; y++) {
        for (int t = 0; t < count; t++) {
            int row = (int)min_i64(r->down.first.items[y] + t, in->height - 1);
            for (; filtered <= row; filtered++)
                filter.across(ring + filtered % count * stride, r->wide_row.items,
                              image_row(in, filtered), in->width, &r->across);
            r->rows.items[t] = ring + row % count * stride;
        }
        filter.down(image_row(out, y), r->sums.items, r->rows.items,
                    &r->down.weights.items[y * count], count, 3 * width);
    }
}

void resize_area(Image *out, const Image *in, int width, int height, Resizer *resizer) {
    bool halves = in->width == 2 * width && in->height == 2 * height;
    Filter shrink = {plan_shrink, shrink_across, halves ? halve_down : shrink_down};
    Filter enlarge = {plan_enlarge, sum_int_across, enlarge_down};
    resize(out, in, width, height, width <= in->width && height <= in->height ? shrink : enlarge,
           resizer);
}

void resize_cubic(Image *out, const Image *in, int width, int height, Resizer *resizer) {
    resize(out, in, width, height, (Filter){plan_cubic, cubic_across, cubic_down}, resizer);
}

void resizer_free(Resizer *resizer) {
    free(resizer->across.first.items);
    free(resizer->across.weights.items);
    free(resizer->down.first.items);
    free(resizer->down.weights.items);
    free(resizer->wide_row.items);
    free(resizer->ring.items);
    free(resizer->sums.items);
    free(resizer->rows.items);
}
