/* An action as seen from a state, and back. */
#pragma once

#include "base/common.h"

typedef enum {
    POSE_JOINTS, /* any number of values, which are subtracted */
    POSE_ROT6D,  /* a position, then the first two rows of a rotation matrix */
    POSE_ROTVEC, /* a position, then an axis times radians */
} PoseFormat;

/* Both change `action` in place. */
void pose_to_relative(double *action, const float *state, PoseFormat format, int32_t width);
void pose_to_absolute(double *action, const float *state, PoseFormat format, int32_t width);
