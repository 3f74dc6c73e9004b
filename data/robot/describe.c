/* Settles the modality config and each data set's layout, or proposes the files that are missing.
 */
#include "data/robot/describe.h"

#include <string.h>

#include "base/files.h"
#include "data/robot/config/embodiments.h"
#include "data/robot/config/proposal.h"
#include "data/robot/internal.h"

#define MODALITY_FILE "meta/modality.json"

enum { MAX_IMAGES = 64 };

static bool file_holds(const char *path, const char *text) {
    Buffer found = {0};
    Error err;
    bool same = file_read(path, MIB, &found, &err) && strcmp(buffer_text(&found), text) == 0;
    buffer_free(&found);
    return same;
}

/* A file with other text was edited or is another data set's, so it is left alone. */
static char *proposal_path(const char *dir, const char *name, const char *text) {
    char *path = xformat("%s/%s.json", dir, name);
    for (int n = 2; path_is_file(path) && !file_holds(path, text); n++) {
        free(path);
        path = xformat("%s/%s-%d.json", dir, name, n);
    }
    return path;
}

static void offer(Buffer *message, const RobotSpec *spec, Json *proposal, const char *name,
                  const char *option) {
    if (!spec->proposal_dir) {
        buffer_printf(message, "Give one with --%s. ", option);
        return;
    }
    char *text = xformat("%s\n", json_pretty(proposal));
    char *path = proposal_path(spec->proposal_dir, name, text);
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
        offer(&message, spec, file, "modality", "dataset_modality_path");
    }
    if (!robot->config.json) {
        Json *config = propose_modality_config(file, recording->info, robot->processor.max_horizon);
        buffer_printf(&message,
                      "%s has no modality config, which says what the model sees and predicts. ",
                      robot->processor.tag);
        offer(&message, spec, config, "modality_config", "modality_config_path");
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

static bool count_images(int32_t *images, const ModalityConfig *config, Error *err) {
    *images = config->video.count * config->video.steps;
    return *images <= MAX_IMAGES ||
           refuse(err, "the modality config asks for %d images a sample, over the limit of %d",
                  *images, MAX_IMAGES);
}

bool robot_describe(Robot *robot, const RobotSpec *spec, Error *err) {
    if (!processor_read(&robot->processor, spec, err) || !read_config(robot, spec, err))
        return false;
    for (int i = 0; i < spec->dataset_count; i++)
        if (!recording_open(&robot->recordings[i], spec->datasets[i], err) ||
            !read_layout(robot, spec, &robot->recordings[i], err))
            return false;
    return processor_check_limits(&robot->processor, &robot->config, err) &&
           count_images(&robot->shape.images, &robot->config, err);
}

bool robot_check_model_files(const char *model_dir, const char *backbone_path, Error *err) {
    if (!processor_exists(model_dir))
        return refuse(err, "%s has no processor_config.json", model_dir);
    Tokenizer *tokenizer = prompt_tokenizer_load(model_dir, backbone_path, err);
    if (!tokenizer) return false;
    tokenizer_free(tokenizer);
    return true;
}

bool robot_count_images(int32_t *images, const RobotSpec *spec, Error *err) {
    Robot robot = {0};
    bool ok = (processor_read(&robot.processor, spec, err) || !processor_exists(spec->model_dir)) &&
              read_config(&robot, spec, err) && count_images(images, &robot.config, err);
    modality_config_free(&robot.config);
    processor_free(&robot.processor);
    return ok;
}
