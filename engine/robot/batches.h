/* Batches of robot samples as the engine's sequences. Sample i of a batch is rank i mod R's, and
 * only that rank decodes it. */
#pragma once

#include "engine/job.h"

typedef struct RobotBatches RobotBatches;

typedef struct {
    RobotSplit split;
    const int64_t *positions; /* `count` of them, borrowed; NULL counts up from `first` */
    int64_t first, count;
    int64_t batch; /* over all ranks; the last may be short */
} RobotBatchesSpec;

RobotBatches *robot_batches_start(const Job *job, const RobotBatchesSpec *spec);
void robot_batches_stop(RobotBatches *batches);

/* Appends a sequence for each sample of the next batch, valid until the next call. A sample's noise
 * comes from the key and its position. It fails on all ranks if it fails on one. */
bool robot_batches_next(RobotBatches *batches, Sequences *out, uint64_t key, Error *err);
/* Which of the spec's samples one of this rank's sequences is, from 0. */
int64_t robot_batches_index(const Sequence *sequence);
