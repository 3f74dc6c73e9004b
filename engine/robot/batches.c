#include "engine/robot/batches.h"

#include "base/host_memory.h"
#include "base/random.h"
#include "data/robot/loader.h"
#include "models/gr00t/gr00t.h"

enum { MOST_WORKERS = 16 }; /* unasked; each holds a decoder for every camera */

typedef struct {
    Gr00tExample example; /* first, because sequences point to it */
    int64_t index;
    RobotSample *sample;
    Gr00tImageSize *sizes;
} Held;

struct RobotBatches {
    const Job *job;
    RobotBatchesSpec spec;
    RobotLoader *loader;
    int64_t next;
    int64_t own; /* this rank's samples of a full batch */
    Held *held;
};

static int64_t position_of(const RobotBatchesSpec *spec, int64_t index) {
    return spec->positions ? spec->positions[index] : spec->first + index;
}

static int64_t own_position(void *context, int64_t n) {
    const RobotBatches *b = context;
    const Cluster *cluster = b->job->cluster;
    if (b->own == 0) return -1;
    int64_t index = n / b->own * b->spec.batch + n % b->own * cluster->size + cluster->rank;
    return index < b->spec.count ? position_of(&b->spec, index) : -1;
}

/* A quarter of the host's memory, among its ranks. */
static size_t memory_allowed(const Job *job) {
    double bytes = (double)host_memory_available(),
           limit = job->config->host_memory_gb * (double)GIB;
    if (limit > 0 && limit < bytes) bytes = limit;
    return (size_t)(bytes / 4 / job->cluster->local_size) + 1;
}

RobotBatches *robot_batches_start(const Job *job, const RobotBatchesSpec *spec) {
    RobotBatches *b = NEW(RobotBatches);
    *b = (RobotBatches){job, *spec,
                        .own = ceil_div(spec->batch - job->cluster->rank, job->cluster->size)};
    b->held = NEW_ARRAY(Held, b->own);
    for (int64_t i = 0; i < b->own; i++)
        b->held[i].sizes = NEW_ARRAY(Gr00tImageSize, robot_shape(job->robot)->images);
    int64_t workers = job->config->dataloader_num_workers;
    if (!workers) workers = min_i64(pool_size(job->pool), MOST_WORKERS);
    b->loader =
        robot_loader_start(job->robot, &(RobotLoaderSpec){spec->split, own_position, b,
                                                          (int)workers, memory_allowed(job)});
    return b;
}

void robot_batches_stop(RobotBatches *batches) {
    if (!batches) return;
    robot_loader_stop(batches->loader);
    for (int64_t i = 0; i < batches->own; i++) {
        free(batches->held[i].sample);
        free(batches->held[i].sizes);
    }
    free(batches->held);
    free(batches);
}

static bool hold_next(RobotBatches *b, Held *held, Error *err) {
    free(held->sample);
    const RobotSample *sample = held->sample = robot_loader_take(b->loader, err);
    if (!sample) return false;
    const RobotPick *pick = &sample->pick;
    int32_t images = robot_shape(b->job->robot)->images;
    for (int32_t i = 0; i < images; i++)
        held->sizes[i] = (Gr00tImageSize){pick->image_sizes[i].height, pick->image_sizes[i].width};
    held->index = b->next;
    held->example = (Gr00tExample){.ids = pick->ids,
                                   .tokens = pick->tokens,
                                   .images = images,
                                   .embodiment = sample->embodiment_id,
                                   .image_sizes = held->sizes,
                                   .pixels = sample->pixels,
                                   .state = sample->state,
                                   .action = sample->action,
                                   .action_mask = sample->action_mask};
    return true;
}

bool robot_batches_next(RobotBatches *batches, Sequences *out, uint64_t key, Error *err) {
    const Job *job = batches->job;
    const RobotBatchesSpec *spec = &batches->spec;
    bool ok = true;
    for (int64_t i = 0; i < spec->batch && batches->next < spec->count; i++, batches->next++) {
        Held *held = i % job->cluster->size == job->cluster->rank
                         ? &batches->held[i / job->cluster->size]
                         : NULL;
        ok = !held || hold_next(batches, held, err);
        if (!ok) break;
        vector_push(out,
                    gr00t_sequence(job->base.model, held ? &held->example : NULL,
                                   random_at(key, (uint64_t)position_of(spec, batches->next))));
    }
    return cluster_agree(job->cluster, ok, err);
}

int64_t robot_batches_index(const Sequence *sequence) {
    return ((const Held *)sequence->inputs)->index;
}
