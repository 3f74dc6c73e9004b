#include "data/image/jitter.h"

#include <math.h>
#include <stdlib.h>

#include "data/image/pixels.h"

enum { HUES = 180, SECTOR = HUES / 6 }; /* of OpenCV's 8-bit HSV */

/* 0.299 R + 0.587 G + 0.114 B */
static inline int32_t grey(const uint8_t *rgb) {
    return (rgb[0] * 9798 + rgb[1] * 19235 + rgb[2] * 3735 + (1 << 14)) >> 15;
}

PIXEL_LOOP static double mean_grey(const uint8_t *rgb, size_t pixels) {
    int64_t sum = 0;
    for (size_t i = 0; i < pixels; i++) sum += grey(&rgb[3 * i]);
    return (double)sum / (double)pixels;
}

PIXEL_LOOP static void scale_and_add(uint8_t *values, size_t count, float factor, float offset) {
    for (size_t i = 0; i < count; i++)
        values[i] = clip_byte((int32_t)(values[i] * factor + offset));
}

PIXEL_LOOP static void mix_with_grey(uint8_t *rgb, size_t pixels, float factor, float grey_factor) {
    for (size_t i = 0; i < pixels; i++) {
        float offset = (float)grey(&rgb[3 * i]) * grey_factor;
        for (int c = 0; c < 3; c++)
            rgb[3 * i + c] = clip_byte(nearest(rgb[3 * i + c] * factor + offset));
    }
}

/* range * part / whole, through a reciprocal of 12 bits as in OpenCV. */
static inline int32_t share(int32_t range, int32_t part, int32_t whole) {
    int32_t reciprocal = nearest((float)(range << 12) / (float)(whole + (whole == 0)));
    return (part * reciprocal + (1 << 11)) >> 12;
}

/* A channel falls from `value` by up to `chroma` as the hue moves away from its own. */
static inline uint8_t channel(int32_t own_hue, int32_t hue, int32_t value, float chroma) {
    int32_t from_opposite = abs(abs(hue - own_hue) - HUES / 2);
    float fall = (float)clamp_i32(2 * SECTOR - from_opposite, 0, SECTOR) * (1.0F / SECTOR);
    return (uint8_t)nearest((float)value - chroma * fall);
}

/* `shift` is in [0, HUES). */
PIXEL_LOOP static void shift_hue(uint8_t *rgb, size_t pixels, int32_t shift) {
    for (size_t i = 0; i < pixels; i++) {
        int32_t r = rgb[3 * i], g = rgb[3 * i + 1], b = rgb[3 * i + 2];
        int32_t value = clamp_i32(r, g > b ? g : b, 255);
        int32_t spread = value - clamp_i32(r, 0, g < b ? g : b);
        int32_t turn = r - g + 4 * spread; /* from the greatest channel's hue, a sixth a spread */
        turn = value == g ? b - r + 2 * spread : turn;
        turn = value == r ? g - b : turn;
        int32_t hue = share(SECTOR, turn, spread) + shift;
        hue += HUES * ((hue < 0) - (hue >= HUES));
        float chroma = (float)(value * share(255, spread, value)) * (1.0F / 255);
        for (int c = 0; c < 3; c++) rgb[3 * i + c] = channel(2 * SECTOR * c, hue, value, chroma);
    }
}

void image_jitter(Image *image, JitterKind kind, double amount) {
    uint8_t *rgb = image->pixels;
    size_t pixels = image_bytes(image) / 3;
    if (amount == (kind == JITTER_HUE ? 0 : 1)) return;
    switch (kind) {
    case JITTER_BRIGHTNESS: scale_and_add(rgb, 3 * pixels, (float)amount, 0); break;
    case JITTER_CONTRAST:
        scale_and_add(rgb, 3 * pixels, (float)amount,
                      (float)((1 - amount) * mean_grey(rgb, pixels)));
        break;
    case JITTER_SATURATION: mix_with_grey(rgb, pixels, (float)amount, (float)(1 - amount)); break;
    default: shift_hue(rgb, pixels, ((int32_t)floor(HUES * amount) % HUES + HUES) % HUES);
    }
}
