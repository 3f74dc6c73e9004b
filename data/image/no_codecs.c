/* Stands in for codecs/ in a build without its libraries. */
#include "data/image/codecs.h"

static bool refuse_without_codecs(Error *err) {
    return refuse(err, "this build cannot read or write images, as it lacks libpng or libjpeg: run "
                       "`make deps`, then `make`");
}

bool decode_png(Image *out, const uint8_t *bytes, size_t length, Error *err) {
    (void)out, (void)bytes, (void)length;
    return refuse_without_codecs(err);
}

bool decode_jpeg(Image *out, const uint8_t *bytes, size_t length, Error *err) {
    (void)out, (void)bytes, (void)length;
    return refuse_without_codecs(err);
}

bool image_write_png(const char *path, const Image *image, Error *err) {
    (void)image;
    return refuse_without_codecs(err) || error_at(err, "%s", path);
}
