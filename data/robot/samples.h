/* Makes whole samples on one thread, several at a time so that each frame is decoded once. */
#pragma once

#include "data/robot/loader.h"

typedef struct SampleMaker SampleMaker;

/* One of the two is set, for the receiver to free. */
typedef struct {
    RobotSample *sample;
    Error *error;
} SampleResult;

size_t sample_bytes(const Robot *robot); /* of the largest */

SampleMaker *sample_maker_create(const Robot *robot, RobotSplit split);
void sample_maker_free(SampleMaker *maker);

/* Returns how many video frames it decoded. */
int64_t samples_make(SampleResult *results, SampleMaker *maker, const int64_t *positions,
                     int count);
