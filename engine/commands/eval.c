#include "base/log.h"
#include "engine/commands/commands.h"
#include "engine/save/output_dir.h"
#include "engine/train/evaluate.h"
#include "engine/train/metrics.h"

const char *command_model_to_inspect(const Config *config, const Cluster *cluster) {
    bool trained = config->train_file && !config_is_flag(config, "model_name_or_path") &&
                   output_is_finished(config->output_dir) && output_has_model(config->output_dir);
    if (!cluster_least(cluster, trained)) return config->model_name_or_path;
    log_note("Using the trained model in %s; --model_name_or_path picks another",
             config->output_dir);
    return config->output_dir;
}

/* A finished run's results describe its own model, and no other's may replace them. */
static bool may_write_results(const Config *config, const char *model) {
    return config_is_given(config, "output_dir") &&
           (!output_is_finished(config->output_dir) || path_is_same(model, config->output_dir));
}

bool command_eval(const Config *config, const Cluster *cluster, Error *err) {
    if (!config->validation_file)
        return refuse(err, "validation_file is not set: name a JSONL file");
    const char *model = command_model_to_inspect(config, cluster);
    time_t now = output_start_time(config);
    cluster_broadcast(cluster, &now, sizeof now);
    Job job;
    bool ok = job_open(&job, config, cluster, model, HUB_WEIGHTS, now, err) &&
              job_read_data(&job, NULL, config->validation_file, err);
    if (ok) {
        const DatasetStats *stats = dataset_stats(job.validation);
        Layout wanted = {.tokens = stats->tokens, .positions = stats->longest};
        ok = job_start_engine(&job, wanted, NULL, err) && job_load_weights(&job, false, err);
    }
    if (ok) {
        Json *results = json_object_new_object();
        evaluate(&job, results);
        results_print(config, results);
        bool writes = cluster->rank == 0 && may_write_results(config, model);
        ok = cluster_agree(cluster, !writes || results_write(config, results, true, err), err);
        json_object_put(results);
    }
    job_free(&job);
    return ok;
}
