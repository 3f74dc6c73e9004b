#include "data/image/image.h"

#include <inttypes.h>
#include <string.h>

#include "base/files.h"
#include "data/image/codecs.h"

#define MAX_FILE_BYTES (512 * MIB)

bool image_check_size(int64_t width, int64_t height, Error *err) {
    return (min_i64(width, height) >= 1 && max_i64(width, height) <= IMAGE_MAX_SIDE) ||
           refuse(err,
                  "a picture of %" PRId64 "x%" PRId64 " is outside the limits of 1 to %d a side",
                  width, height, IMAGE_MAX_SIDE);
}

void image_set_size(Image *image, int width, int height) {
    image->width = width;
    image->height = height;
    if (image_bytes(image) <= image->capacity) return;
    if (image->capacity) free(image->pixels);
    image->capacity = image_bytes(image);
    image->pixels = xmalloc(image->capacity);
}

void image_copy(Image *out, const Image *in) {
    image_set_size(out, in->width, in->height);
    memcpy(out->pixels, in->pixels, image_bytes(in));
}

void image_free(Image *image) {
    if (image->capacity) free(image->pixels);
    *image = (Image){0};
}

bool image_decode(Image *out, const void *bytes, size_t length, Error *err) {
    if (length >= 4 && memcmp(bytes, "\x89PNG", 4) == 0) return decode_png(out, bytes, length, err);
    if (length >= 2 && memcmp(bytes, "\xff\xd8", 2) == 0)
        return decode_jpeg(out, bytes, length, err);
    return refuse(err, "the image is neither PNG nor JPEG: convert it to one");
}

bool image_read(Image *out, const char *path, Error *err) {
    Buffer file = {0};
    bool ok = file_read(path, MAX_FILE_BYTES, &file, err) &&
              file_check_not_lfs_pointer(path, file.data, file.length, err) &&
              (image_decode(out, file.data, file.length, err) || error_at(err, "%s", path));
    buffer_free(&file);
    return ok;
}
