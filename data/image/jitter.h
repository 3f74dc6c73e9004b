/* Changes of colour, with the arithmetic of albumentations' ColorJitter. */
#pragma once

#include "data/image/image.h"

typedef enum {
    JITTER_BRIGHTNESS,
    JITTER_CONTRAST,
    JITTER_SATURATION,
    JITTER_HUE,
    JITTER_KINDS
} JitterKind;

/* The amount is a factor, or for hue a part of a turn. */
void image_jitter(Image *image, JitterKind kind, double amount);
