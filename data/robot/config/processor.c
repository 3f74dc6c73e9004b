#include "data/robot/config/processor.h"

#include <ctype.h>
#include <string.h>

#include "base/files.h"
#include "data/robot/config/embodiments.h"
#include "data/robot/names.h"
#include "data/robot/prompt.h"

static const char *const file_names[ROBOT_FILES] = {"processor_config.json", "statistics.json",
                                                    "embodiment_id.json"};

static Json *settings_of(const Processor *processor) {
    return json_get(processor->files[PROCESSOR_CONFIG], "processor_kwargs");
}

static bool read_size(int32_t *out, const Json *settings, const char *key, int32_t limit,
                      Error *err) {
    int64_t value = json_get_int(settings, key, 0);
    *out = (int32_t)value;
    return (value >= 1 && value <= limit) ||
           refuse(err, "%s must be a whole number from 1 to %d", key, limit);
}

static bool read_image_settings(ImageSettings *images, const Json *settings, Error *err) {
    static const char *const jitter_names[JITTER_KINDS] = {"brightness", "contrast", "saturation",
                                                           "hue"};
    if (!json_get_bool(settings, "use_albumentations", false))
        return refuse(
            err, "use_albumentations is not true, and the other image pipeline is not supported");
    images->side_multiple = TOKEN_SIDE;
    images->crop_fraction = json_get_number(settings, "crop_fraction", 0);
    images->rotation_degrees = json_get_number(settings, "random_rotation_angle", 0);
    for (int i = 0; i < JITTER_KINDS; i++)
        images->jitter[i] =
            json_get_number(json_get(settings, "color_jitter_params"), jitter_names[i], 0);
    return read_size(&images->shortest_edge, settings, "shortest_image_edge", IMAGE_MAX_SIDE,
                     err) &&
           ((images->crop_fraction > 0 && images->crop_fraction <= 1) ||
            refuse(err, "crop_fraction must be a number above 0 and at most 1"));
}

static bool read_settings(Processor *processor, Error *err) {
    Json *settings = settings_of(processor);
    const char *class = json_get_string(processor->files[PROCESSOR_CONFIG], "processor_class", "");
    if (*class && strcmp(class, "Gr00tN1d6Processor") != 0)
        return refuse(err, "it is for a %s, and only GR00T N1.6's is supported", class);
    if (!json_object_is_type(json_get(settings, "modality_configs"), json_type_object))
        return refuse(err, "it has no processor_kwargs with modality_configs");
    processor->formalize_language = json_get_bool(settings, "formalize_language", true);
    processor->relative_actions = json_get_bool(settings, "use_relative_action", true);
    processor->codec =
        (CodecSettings){.percentiles = json_get_bool(settings, "use_percentiles", false),
                        .clip = json_get_bool(settings, "clip_outliers", true),
                        .sin_cos = json_get_bool(settings, "apply_sincos_state_encoding", false)};
    return read_size(&processor->max_state_width, settings, "max_state_dim", CODEC_MAX_JOINTS,
                     err) &&
           read_size(&processor->max_action_width, settings, "max_action_dim", CODEC_MAX_JOINTS,
                     err) &&
           read_size(&processor->max_horizon, settings, "max_action_horizon", MODALITY_MAX_STEPS,
                     err) &&
           read_image_settings(&processor->images, settings, err);
}

static bool read_embodiment_id(Processor *processor, Error *err) {
    Json *ids = processor->files[PROCESSOR_IDS];
    embodiments_add_ids(ids);
    int64_t id = json_get_int(ids, processor->tag, -1);
    processor->embodiment_id = (int32_t)id;
    return (id >= 0 && id <= INT32_MAX) || refuse(err,
                                                  "there is no embodiment_tag \"%s\". For a robot "
                                                  "of your own use new_embodiment; the tags are %s",
                                                  processor->tag, names_of_keys(ids).text);
}

/* Isaac-GR00T's final model keeps the files in a subfolder, and its checkpoints at the top. */
static char *find_dir(const char *model_dir) {
    char *dir = path_join(model_dir, "processor");
    if (!dir_has_file(model_dir, file_names[PROCESSOR_CONFIG]) && path_is_dir(dir)) return dir;
    free(dir);
    return xstrdup(model_dir);
}

bool processor_exists(const char *model_dir) {
    char *dir = find_dir(model_dir);
    bool exists = dir_has_file(dir, file_names[PROCESSOR_CONFIG]);
    free(dir);
    return exists;
}

bool processor_read(Processor *processor, const RobotSpec *spec, Error *err) {
    processor->tag = xstrdup(spec->embodiment_tag ? spec->embodiment_tag : "new_embodiment");
    for (char *c = processor->tag; *c; c++) *c = (char)tolower((unsigned char)*c);
    processor->dir = find_dir(spec->model_dir);
    for (int i = 0; i < ROBOT_FILES; i++) {
        bool is_absent = i != PROCESSOR_CONFIG && !dir_has_file(processor->dir, file_names[i]);
        processor->files[i] = is_absent ? json_object_new_object()
                                        : json_read_object_in(processor->dir, file_names[i], err);
        if (!processor->files[i]) return false;
    }
    if (!read_settings(processor, err))
        return error_at(err, "%s/%s", processor->dir, file_names[PROCESSOR_CONFIG]);

    ImageSettings *images = &processor->images;
    images->letterbox = spec->letterbox;
    if (spec->rotation_degrees) images->rotation_degrees = *spec->rotation_degrees;
    if (spec->jitter) {
        images->jitter[JITTER_BRIGHTNESS] = spec->jitter->brightness;
        images->jitter[JITTER_CONTRAST] = spec->jitter->contrast;
        images->jitter[JITTER_SATURATION] = spec->jitter->saturation;
        images->jitter[JITTER_HUE] = spec->jitter->hue;
    }
    return read_embodiment_id(processor, err);
}

void processor_free(Processor *processor) {
    for (int i = 0; i < ROBOT_FILES; i++) {
        json_object_put(processor->files[i]);
        free(processor->texts[i]);
    }
    free(processor->dir);
    free(processor->tag);
}

Json *processor_modality_config(const Processor *processor) {
    return json_get(json_get(settings_of(processor), "modality_configs"), processor->tag);
}

Json *processor_statistics(const Processor *processor) {
    return json_get(processor->files[PROCESSOR_STATISTICS], processor->tag);
}

static bool check_limit(int32_t value, const char *what, int32_t limit, const char *key,
                        Error *err) {
    return value <= limit ||
           refuse(err, "the modality config asks for %d %s, and the model's %s is %d", value, what,
                  key, limit);
}

bool processor_check_limits(const Processor *processor, const ModalityConfig *config, Error *err) {
    return check_limit(config->action.steps, "action steps", processor->max_horizon,
                       "max_action_horizon", err) &&
           check_limit(config->action.width, "action values", processor->max_action_width,
                       "max_action_dim", err) &&
           check_limit(codec_state_width(config, processor->codec), "state values",
                       processor->max_state_width, "max_state_dim", err);
}

void processor_set_tag(Processor *processor, const ModalityConfig *config, Json *statistics) {
    json_set(json_get(settings_of(processor), "modality_configs"), processor->tag,
             json_object_get(config->json));
    json_set_bool(settings_of(processor), "use_relative_action", true);
    json_set(processor->files[PROCESSOR_STATISTICS], processor->tag, json_object_get(statistics));
    for (int i = 0; i < ROBOT_FILES; i++)
        processor->texts[i] = xformat("%s\n", json_pretty(processor->files[i]));
}

RobotFile processor_file(const Processor *processor, int index) {
    return (RobotFile){file_names[index], processor->texts[index]};
}
