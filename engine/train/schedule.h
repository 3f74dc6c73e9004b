/* The learning rate at each step, as transformers' get_scheduler gives it. */
#pragma once

#include "engine/config/config.h"

typedef struct {
    const Config *config;
    int64_t total_steps, warmup_steps;
} Schedule;

bool schedule_check(const Config *config, Error *err);
Schedule schedule_create(const Config *config, int64_t total_steps);
/* For the update that follows `steps_done` others. */
double schedule_rate(const Schedule *schedule, int64_t steps_done);

/* Trainer reads a count of steps below 1 as a share of all steps. */
int64_t schedule_steps(double count_or_share, int64_t total_steps);
