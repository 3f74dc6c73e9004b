/* In full-size mode a launch runs only the first time. Launches count as the same when they differ
 * only in where their pointers point, as those of two layers do. */
#pragma once

#include "tests/cudasim/sm/block.h"

/* The simulated time of this launch, to be read or filled in: 0 if it has not run. The pointer
 * lasts until the next call. */
double *repeats_time_of(const Launch *launch);
