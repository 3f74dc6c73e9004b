#include "data/image/geometry.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "data/image/pixels.h"

void image_letterbox(Image *out, const Image *in) {
    int side = (int)max_i64(in->width, in->height);
    int left = (side - in->width) / 2, top = (side - in->height) / 2;
    image_set_size(out, side, side);
    memset(out->pixels, 0, image_bytes(out));
    for (int y = 0; y < in->height; y++)
        memcpy(image_row(out, top + y) + 3 * left, image_row(in, y), 3 * (size_t)in->width);
}

void image_crop(Image *out, const Image *in, int left, int top, int width, int height) {
    assert(left >= 0 && top >= 0 && left + width <= in->width && top + height <= in->height);
    image_set_size(out, width, height);
    for (int y = 0; y < height; y++)
        memcpy(image_row(out, y), image_row(in, top + y) + 3 * left, 3 * (size_t)width);
}

static inline int mirror(int at, int size) {
    if (at >= 0 && at < size) return at;
    if (size == 1) return 0;
    at = abs(at) % (2 * size - 2);
    return at < size ? at : 2 * size - 2 - at;
}

static inline float between(float from, float to, float part) {
    return from + part * (to - from);
}

static inline void sample(uint8_t *restrict out, const Image *in, float x, float y) {
    float left = floorf(x), top = floorf(y);
    int a = 3 * mirror((int)left, in->width), b = 3 * mirror((int)left + 1, in->width);
    const uint8_t *upper = image_row(in, mirror((int)top, in->height));
    const uint8_t *lower = image_row(in, mirror((int)top + 1, in->height));
    for (int c = 0; c < 3; c++)
        out[c] = (uint8_t)nearest(between(between(upper[a + c], upper[b + c], x - left),
                                          between(lower[a + c], lower[b + c], x - left), y - top));
}

PIXEL_LOOP static void sample_line(uint8_t *out, const Image *in, float x, float y, float x_step,
                                   float y_step) {
    const Image source = *in;
    for (int i = 0; i < source.width; i++)
        sample(out + 3 * i, &source, x + (float)i * x_step, y + (float)i * y_step);
}

void image_rotate(Image *out, const Image *in, double degrees) {
    double cosine = cos(degrees * M_PI / 180), sine = sin(degrees * M_PI / 180);
    double centre_x = (in->width - 1) / 2.0, centre_y = (in->height - 1) / 2.0;
    image_set_size(out, in->width, in->height);
    for (int y = 0; y < in->height; y++)
        sample_line(image_row(out, y), in,
                    (float)(centre_x - cosine * centre_x - sine * (y - centre_y)),
                    (float)(centre_y - sine * centre_x + cosine * (y - centre_y)), (float)cosine,
                    (float)sine);
}
