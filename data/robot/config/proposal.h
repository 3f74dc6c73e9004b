/* First drafts of the two files that describe a robot, for its user to check. */
#pragma once

#include "base/json.h"

/* Each returns a new object: a meta/modality.json, and a modality config that uses all of one. */
Json *propose_modality_file(const Json *info);
Json *propose_modality_config(const Json *modality_file, const Json *info, int32_t max_horizon);
