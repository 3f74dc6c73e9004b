#pragma once

#include "engine/job.h"

/* Scores each example of the validation set once, over all ranks, and adds the eval_ keys to
 * `results`. The loss is a mean over targets, so it does not depend on batches or ranks. */
void evaluate(Job *job, Json *results);
