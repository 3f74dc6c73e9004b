/* Open-loop evaluation: the sampler predicts a chunk from a recorded observation, once every
 * horizon, so that the chunks lie end to end along each episode. */
#pragma once

#include "engine/job.h"

/* Adds the eval_ keys to `results`, and writes a plot of each episode unless `plots_dir` is NULL.
 * It takes the held-out episodes, or all if none is. The noise depends on the seed and the sample
 * alone. */
bool robot_evaluate(Job *job, Json *results, const char *plots_dir, Error *err);
/* How many samples that takes. */
int64_t robot_evaluation_samples(const Robot *robot);
