/* Both give the pixels of Pillow's convert("RGB"): gamma, profiles and orientation are ignored. */
#pragma once

#include "data/image/image.h"

bool decode_png(Image *out, const uint8_t *bytes, size_t length, Error *err);
bool decode_jpeg(Image *out, const uint8_t *bytes, size_t length, Error *err);
