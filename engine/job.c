#include "engine/job.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/watchdog.h"
#include "engine/cluster/placement.h"
#include "engine/save/load.h"
#include "engine/step/plan.h"
#include "engine/step/tuning.h"

/* Past these sizes a larger micro-batch, or chunk of logits, is no faster and only takes memory. */
enum {
    GPU_TOKENS = 16384,
    GPU_HEAD_ROWS = 4096,
    CPU_TOKENS = 2048,
    CPU_TOKENS_PER_THREAD = 128,
    CPU_HEAD_ROWS = 1024,
};

/* Left free for what is not in the plan: library workspaces, buffers for loading and saving. */
static const size_t memory_margin = 256 * MIB;

bool job_open(Job *job, const Config *config, const Cluster *cluster, const char *model,
              HubNeed need, time_t now, Error *err) {
    *job = (Job){config, cluster, .pool = pool_create(placement_threads(cluster, config))};
    watchdog_phase("opening the model");
    bool ok = base_model_open(&job->base, model, config, need, now, err);
    return cluster_agree(cluster, ok, err) &&
           cluster_check_same(cluster, job->base.fingerprint, "the model", err);
}

void job_free(Job *job) {
    engine_free(job->engine);
    collectives_close(job->collectives);
    device_close(job->dev);
    if (job->train) dataset_free(job->train);
    if (job->validation) dataset_free(job->validation);
    base_model_free(&job->base);
    pool_free(job->pool);
}

static bool read_dataset(Job *job, Dataset **out, const char *path, const char *role, Error *err) {
    if (!path) return true;
    watchdog_phase("reading the %s data", role);
    const Config *config = job->config;
    *out = dataset_open(&(DatasetSpec){.path = path,
                                       .tokenizer = job->base.tokenizer,
                                       .chat = job->base.chat,
                                       .vocab_size = job->base.model->vocab_size,
                                       .max_length = (int32_t)config->max_seq_length,
                                       .assistant_only_loss = config->assistant_only_loss,
                                       .completion_only_loss = config->completion_only_loss},
                        job->pool, err);
    if (!cluster_agree(job->cluster, *out != NULL, err)) return false;
    const DatasetStats *stats = dataset_stats(*out);
    dataset_report(*out, role);
    if (stats->longest > job->base.model->context_length)
        log_warning("%s has examples of %d tokens, and the model was made for %" PRId64, path,
                    stats->longest, job->base.model->context_length);
    return cluster_check_same(job->cluster, stats->fingerprint, path, err);
}

bool job_read_data(Job *job, const char *train_file, const char *validation_file, Error *err) {
    return read_dataset(job, &job->train, train_file, "train", err) &&
           read_dataset(job, &job->validation, validation_file, "validation", err);
}

static PlanRequest request_plan(const Job *job, Layout wanted) {
    const Cluster *cluster = job->cluster;
    const DeviceInfo *info = device_info(job->dev);
    bool on_gpu = info->kind == DEVICE_CUDA;
    /* Hosts may differ, and all ranks must compute alike. */
    bool bf16 = job->config->bf16 == SWITCH_AUTO ? cluster_least(cluster, info->has_bf16)
                                                 : job->config->bf16 == SWITCH_ON;
    int64_t threads = cluster_least(cluster, pool_size(job->pool));
    int64_t enough = on_gpu ? GPU_TOKENS : max_i64(CPU_TOKENS, CPU_TOKENS_PER_THREAD * threads);
    size_t room = device_free_bytes(job->dev) / (on_gpu ? 1 : (size_t)cluster->local_size);
    room = room > 2 * memory_margin ? room - memory_margin : room / 2;

    wanted.dtype = bf16 ? DTYPE_BF16 : DTYPE_F32;
    wanted.tokens = min_i64(wanted.tokens, enough);
    if (!wanted.keeps_cache) wanted.tokens = max_i64(wanted.tokens, wanted.positions);
    wanted.head_rows = on_gpu ? GPU_HEAD_ROWS : CPU_HEAD_ROWS;
    return (PlanRequest){wanted, job->config->gradient_checkpointing,
                         (size_t)cluster_least(cluster, (int64_t)room)};
}

static void keep_earlier_layout(Job *job, const Json *earlier, size_t room) {
    Layout kept = job->layout;
    kept.tokens = json_get_int(earlier, "micro_batch_tokens", 0);
    kept.head_rows = json_get_int(earlier, "head_rows", 0);
    if (kept.tokens >= kept.positions && kept.tokens <= INT32_MAX && kept.head_rows > 0 &&
        plan_fits(job->base.model, &kept, room))
        job->layout = kept;
}

Json *job_describe_layout(const Job *job) {
    Json *layout = json_object_new_object();
    char *kernels = matmul_choices(job->dev);
    json_set_string(layout, "device", device_info(job->dev)->name);
    json_set_int(layout, "ranks", job->cluster->size);
    json_set_string(layout, "dtype", dtype_name(job->layout.dtype));
    json_set_int(layout, "micro_batch_tokens", job->layout.tokens);
    json_set_int(layout, "head_rows", job->layout.head_rows);
    json_set_string(layout, "kernels", kernels);
    free(kernels);
    return layout;
}

bool job_start_engine(Job *job, Layout wanted, const Json *earlier, Error *err) {
    const Cluster *cluster = job->cluster;
    const Model *model = job->base.model;
    job->dev = placement_open_device(cluster, job->config, pool_size(job->pool), err);
    if (!job->dev) return false;
    /* First, so that the plan sees NCCL's memory gone. */
    if (wanted.trains && (cluster->size > 1 || job->config->zero_stage)) {
        job->collectives = collectives_open(cluster, job->dev, err);
        if (!job->collectives) return false;
    }

    PlanRequest request = request_plan(job, wanted);
    if (!plan_layout(&job->layout, model, &request, err)) return false;
    keep_earlier_layout(job, earlier, request.device_bytes);
    log_note("Model: %s, %.4gM parameters, in %s on %d x %s", model->family,
             (double)model_parameters(model) / 1e6, dtype_name(job->layout.dtype), cluster->size,
             device_info(job->dev)->name);
    if (wanted.trains) {
        plan_report(model, &job->layout);
        tuning_settle(job->dev, cluster, model, &job->layout,
                      json_get_string(earlier, "kernels", NULL));
    }
    job->engine = engine_create(model, &job->layout, job->dev, job->collectives, err);
    return cluster_agree(cluster, job->engine != NULL, err);
}

bool job_load_base_weights(Job *job, Error *err) {
    bool has_chats = job->train && dataset_stats(job->train)->chats > 0;
    bool ok = load_base_weights(engine_store(job->engine), &job->base,
                                has_chats ? dataset_markers(job->train) : NULL,
                                (uint64_t)job->config->seed, err);
    return cluster_agree(job->cluster, ok, err);
}
