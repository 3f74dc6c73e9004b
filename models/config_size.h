#pragma once

#include "base/json.h"

enum { REQUIRED = 0 }; /* as a fallback */

/* Reads a whole number from 1 to `most` from a model's config. */
bool config_read_size(int *out, const Json *json, const char *key, int fallback, int most,
                      Error *err);
