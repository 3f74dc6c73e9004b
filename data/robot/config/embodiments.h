/* The embodiments that Isaac-GR00T N1.6 knows without a checkpoint's files. */
#pragma once

#include "base/json.h"

void embodiments_add_ids(Json *ids);      /* those that {tag: id} lacks */
Json *embodiment_config(const char *tag); /* a new modality config, or NULL */
