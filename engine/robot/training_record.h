/* What a manifest keeps of how a GR00T run read its data, so that `eval` reads it the same way. */
#pragma once

#include "engine/config/config.h"

/* The `robot` member of a manifest's `run`. */
Json *training_record_make(const Config *config);

/* Fills in what `config` does not give from `run`, which may be NULL and must outlast it, and warns
 * where the two differ. False if the evaluation would then not be the one that the run made. */
bool training_record_follow(Config *config, const Json *run);
