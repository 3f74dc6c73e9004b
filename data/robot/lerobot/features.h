/* What meta/info.json says of one column. */
#pragma once

#include "base/json.h"

bool feature_is_camera(const Json *feature);
bool feature_is_float(const Json *feature);
int64_t feature_width(const Json *feature); /* the values in a row; 0 if it does not say */
const char *feature_joint_name(const Json *feature, int64_t joint); /* NULL if it does not say */
