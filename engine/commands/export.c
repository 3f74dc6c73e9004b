/* Writes a plain model folder: an adapter merged into its base, or a model in another dtype. */
#include "engine/commands/commands.h"
#include "engine/save/merge.h"
#include "engine/save/output_dir.h"
#include "engine/train/run.h"

/* A training config's own output_dir names the run, and then only the flag names the target. */
static const char *run_folder(const Config *config) {
    return output_is_finished(config->output_dir)
               ? config->output_dir
               : json_get_string(config->file, "output_dir", config->output_dir);
}

static char *target_folder(const Config *config, const char *model) {
    bool named = config_names_training_data(config) ? config_is_flag(config, "output_dir")
                                                    : config_is_given(config, "output_dir");
    return named && !path_is_same(model, config->output_dir) ? xstrdup(config->output_dir)
                                                             : path_join(model, "merged");
}

static bool check_is_free(const Job *job, const char *dir, Error *err) {
    if (path_is_same(dir, job->base.dir))
        return refuse(err, "%s is the base model's own folder: choose another output_dir", dir);
    if (dir_has_file(dir, METRICS_FILE))
        return refuse(err, "%s holds a run: choose another output_dir", dir);
    Error ignored;
    Json *manifest = manifest_read(dir, &ignored);
    bool is_export = json_get_bool(manifest, "exported", false);
    json_object_put(manifest);
    return is_export || job->config->overwrite_output_dir || !output_has_model(dir) ||
           refuse(err,
                  "%s already holds a model: choose another output_dir, or pass "
                  "--overwrite_output_dir",
                  dir);
}

static bool write_merged(Job *job, const char *dir, Error *err) {
    Merge *merge = merge_open(&job->base, NULL, job->pool, err);
    if (!merge) return false;
    Export export = {.base = &job->base,
                     .read = merge_read,
                     .source = merge,
                     .dtype = export_dtype(job->config, job->base.dtype),
                     .shard_bytes = EXPORT_SHARD_BYTES};
    Save save = save_begin(dir);
    Json *record = json_object_new_object();
    json_set_bool(record, "exported", true);
    bool ok = save_commit(&save, output_clear_model(dir, err) && export_model(&save, &export, err),
                          record, err);
    json_object_put(record);
    merge_close(merge);
    if (ok) results_print_folder(job->config, dir);
    return ok;
}

bool command_export(const Config *config, const Cluster *cluster, Error *err) {
    if (cluster->size > 1) return refuse(err, "export runs on one rank: start it without mpirun");
    const char *model, *run = run_folder(config);
    if (!command_model_to_inspect(&model, config, run, cluster, err)) return false;
    if (config_names_training_data(config) && model != run &&
        !config_is_flag(config, "model_name_or_path"))
        return refuse(err,
                      "%s holds no finished run: name an adapter or a checkpoint with "
                      "--model_name_or_path",
                      run);
    if (model && !path_is_dir(model) && !config_is_flag(config, "output_dir"))
        return refuse(err, "name a folder for the model with --output_dir");
    Job job;
    bool ok = job_open(&job, config, cluster, model, HUB_WEIGHTS, time(NULL), err);
    char *dir = ok ? target_folder(config, model) : NULL;
    ok = ok && check_is_free(&job, dir, err) && write_merged(&job, dir, err);
    free(dir);
    job_free(&job);
    return ok;
}
