/* Images in memory, and as PNG and JPEG files. */
#pragma once

#include "base/error.h"

enum { IMAGE_MAX_SIDE = 8192 };

/* RGB bytes, row after row with no gaps. Start from {0}: whatever writes an image sets its size,
 * and its storage only grows, so one that is reused stops allocating. To pass pixels that are
 * stored elsewhere as an input, leave the capacity 0. */
typedef struct {
    uint8_t *pixels;
    int width, height;
    size_t capacity;
} Image;

static inline size_t image_bytes(const Image *image) {
    return (size_t)image->width * (size_t)image->height * 3;
}

static inline uint8_t *image_row(const Image *image, int y) {
    return image->pixels + (size_t)y * (size_t)image->width * 3;
}

bool image_check_size(int64_t width, int64_t height, Error *err); /* the error names no place */
void image_set_size(Image *image, int width, int height); /* the pixels are then undefined */
void image_copy(Image *out, const Image *in);
void image_free(Image *image);

/* PNG or JPEG, told by their content. Grey becomes RGB and alpha is dropped. Errors from
 * image_decode name no place. All three refuse in a build that lacks the libraries. */
bool image_decode(Image *out, const void *bytes, size_t length, Error *err);
bool image_read(Image *out, const char *path, Error *err);
bool image_write_png(const char *path, const Image *image, Error *err);
