/* Moving pixels about. `out` must not be `in`. */
#pragma once

#include "data/image/image.h"

/* Centres the image in a black square. */
void image_letterbox(Image *out, const Image *in);
void image_crop(Image *out, const Image *in, int left, int top, int width, int height);
/* Anticlockwise about the centre, bilinear, with the border mirrored about its outermost pixels. */
void image_rotate(Image *out, const Image *in, double degrees);
