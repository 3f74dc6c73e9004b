#include <png.h>
#include <string.h>

#include "base/files.h"
#include "data/image/codecs.h"

typedef struct {
    const uint8_t *bytes;
    size_t left;
} Source;

static void read_source(png_structp png, png_bytep out, size_t length) {
    Source *source = png_get_io_ptr(png);
    if (length > source->left) png_error(png, "cut short");
    memcpy(out, source->bytes, length);
    source->bytes += length;
    source->left -= length;
}

static void on_error(png_structp png, png_const_charp message) {
    error_set(png_get_error_ptr(png), EXIT_BAD_INPUT, "the PNG is damaged (%s): fetch it again",
              message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp message) {
    (void)png, (void)message;
}

/* Returns by longjmp if libpng finds a fault. */
static bool read_pixels(Image *out, png_structp png, png_infop info, Error *err) {
    png_read_info(png, info);
    png_uint_32 width = png_get_image_width(png, info), height = png_get_image_height(png, info);
    if (!image_check_size(width, height, err)) return false;
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    png_set_gray_to_rgb(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    assert(png_get_rowbytes(png, info) == (size_t)width * 3);
    image_set_size(out, (int)width, (int)height);
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < out->height; y++) png_read_row(png, image_row(out, y), NULL);
    png_read_end(png, NULL);
    return true;
}

static bool try_reading(Image *out, png_structp png, png_infop info, Error *err) {
    if (setjmp(png_jmpbuf(png))) return false;
    return read_pixels(out, png, info, err);
}

bool decode_png(Image *out, const uint8_t *bytes, size_t length, Error *err) {
    Source source = {bytes, length};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, err, on_error, on_warning);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    if (!info) fatal("libpng could not start");
    png_set_read_fn(png, &source, read_source);
    bool ok = try_reading(out, png, info, err);
    png_destroy_read_struct(&png, &info, NULL);
    return ok;
}

bool image_write_png(const char *path, const Image *image, Error *err) {
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)image->width,
                     .height = (png_uint_32)image->height,
                     .format = PNG_FORMAT_RGB};
    png_alloc_size_t length = PNG_IMAGE_PNG_SIZE_MAX(png);
    void *bytes = xmalloc(length);
    bool ok = png_image_write_to_memory(&png, bytes, &length, false, image->pixels, 0, NULL)
                  ? file_write(path, bytes, length, err)
                  : fail(err, "cannot write %s: %s", path, png.message);
    free(bytes);
    return ok;
}
