/* What the commands share: the model, the data and the engine, opened in that order on every rank.
 * Each step fails on all ranks if it fails on one. */
#pragma once

#include "data/dataset/dataset.h"
#include "engine/save/base_model.h"
#include "engine/step/engine.h"

typedef struct {
    const Config *config;
    const Cluster *cluster;
    ThreadPool *pool;
    BaseModel base;
    Dataset *train, *validation; /* either may be NULL */
    Device *dev;
    Collectives *collectives;
    Layout layout;
    Engine *engine;
} Job;

/* Free it even on failure. */
bool job_open(Job *job, const Config *config, const Cluster *cluster, const char *model,
              HubNeed need, time_t now, Error *err);
void job_free(Job *job);

/* Either path may be NULL. */
bool job_read_data(Job *job, const char *train_file, const char *validation_file, Error *err);

/* Opens the device, plans, tunes and allocates. Of `wanted`, the caller gives `trains`,
 * `keeps_cache`, `positions` and the most `tokens` that it could use. `earlier` is a resumed run's
 * job_describe_layout, or NULL; it is kept where it still fits, so that sums keep their order. */
bool job_start_engine(Job *job, Layout wanted, const Json *earlier, Error *err);
Json *job_describe_layout(const Job *job);

bool job_load_base_weights(Job *job, Error *err);
