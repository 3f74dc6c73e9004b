/* Settles the modality config and each data set's layout, or proposes the files that are missing.
 */
#include <string.h>

#include "base/files.h"
#include "data/robot/config/embodiments.h"
#include "data/robot/config/proposal.h"
#include "data/robot/internal.h"

#define MODALITY_FILE "meta/modality.json"

/* A file that is there already may have been edited, so it is left alone. */
static void offer(Buffer *message, const RobotSpec *spec, Json *proposal, const char *name,
                  const char *option) {
    if (!spec->proposal_dir) {
        buffer_printf(message, "Give one with --%s. ", option);
        return;
    }
    char *path = path_join(spec->proposal_dir, name),
         *text = xformat("%s\n", json_pretty(proposal));
    Error err;
    if (path_is_file(path) ||
        (dir_create(spec->proposal_dir, &err) && file_write(path, text, strlen(text), &err)))
        buffer_printf(
            message,
            "A proposal made from the data set is in %s: check it, and run again with --%s %s. ",
            path, option, path);
    else
        buffer_printf(message, "Give one with --%s; a proposal could not be written (%s). ", option,
                      err.message);
    free(text);
    free(path);
}

/* Always false. `modality_file` is NULL if that is missing. */
static bool propose(const Robot *robot, const RobotSpec *spec, const Recording *recording,
                    Json *modality_file, Error *err) {
    Buffer message = {0};
    Json *file =
        modality_file ? json_object_get(modality_file) : propose_modality_file(recording->info);
    if (!modality_file) {
        buffer_printf(&message, "%s has no " MODALITY_FILE ", which names its joints and cameras. ",
                      recording->name);
        offer(&message, spec, file, "modality.json", "dataset_modality_path");
    }
    if (!robot->config.json) {
        Json *config = propose_modality_config(file, recording->info, robot->processor.max_horizon);
        buffer_printf(&message,
                      "%s has no modality config, which says what the model sees and predicts. ",
                      robot->processor.tag);
        offer(&message, spec, config, "modality_config.json", "modality_config_path");
        json_object_put(config);
    }
    error_set(err, EXIT_BAD_INPUT, "%.*s", (int)message.length - 2, message.data);
    buffer_free(&message);
    json_object_put(file);
    return false;
}

/* Leaves the config empty if there is none to be had. */
static bool read_config(Robot *robot, const RobotSpec *spec, Error *err) {
    const Processor *processor = &robot->processor;
    if (spec->modality_config_path)
        return modality_config_read(&robot->config, spec->modality_config_path, processor->tag,
                                    err);
    Json *json = json_object_get(processor_modality_config(processor));
    if (!json) json = embodiment_config(processor->tag);
    bool ok = !json || modality_config_parse(&robot->config, json, err) ||
              error_at(err, "%s/processor_config.json: %s", processor->dir, processor->tag);
    json_object_put(json);
    return ok;
}

static bool read_layout(Robot *robot, const RobotSpec *spec, Recording *recording, Error *err) {
    const char *given = spec->dataset_modality_path;
    char *path = given ? xstrdup(given) : repository_try(recording->repository, MODALITY_FILE, err);
    if (!path) return false;
    bool is_missing = !given && !path_is_file(path);
    Json *file = is_missing ? NULL : json_read_object(path, err);
    bool ok = false;
    if (file && robot->config.json)
        ok = recording_read_layout(recording, &robot->config, file, err) ||
             error_at(err, "%s", path);
    else if (file || is_missing)
        propose(robot, spec, recording, file, err);
    json_object_put(file);
    free(path);
    return ok;
}

bool robot_describe(Robot *robot, const RobotSpec *spec, Error *err) {
    if (!processor_read(&robot->processor, spec, err) || !read_config(robot, spec, err))
        return false;
    for (int i = 0; i < spec->dataset_count; i++)
        if (!recording_open(&robot->recordings[i], spec->datasets[i], err) ||
            !read_layout(robot, spec, &robot->recordings[i], err))
            return false;
    return processor_check_limits(&robot->processor, &robot->config, err);
}
