#pragma once

#include "data/image/image.h"

/* The index-th image of a U8 tensor whose shape ends in [height, width, 3]. It lives until the
 * program ends. */
Image stored_picture(const char *path, const char *name, int index);

/* No value may be more than `levels` off, and at most `share` of them may be off at all. */
void assert_pictures_near(const Image *got, Image wanted, int levels, double share);
