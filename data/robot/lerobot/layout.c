/* Finds the modality config's keys in meta/modality.json, and their columns in meta/info.json. */
#include <string.h>

#include "data/robot/codec.h"
#include "data/robot/lerobot/features.h"
#include "data/robot/lerobot/recording.h"
#include "data/robot/names.h"

static Json *find_entry(Json *modality_file, const char *section, const char *key, Error *err) {
    Json *entries = json_get(modality_file, section), *entry = json_get(entries, key);
    if (json_object_is_type(entry, json_type_object)) return entry;
    error_set(err, EXIT_BAD_INPUT,
              "there is no %s \"%s\", which the modality config asks for. The %s keys are: %s",
              section, key, section, names_of_keys(entries).text);
    return NULL;
}

static void name_joints(Strings *names, const Group *group, const Slice *slice,
                        const Json *feature) {
    for (int32_t i = 0; i < group->width; i++) {
        const char *name = feature_joint_name(feature, slice->start + i);
        vector_push(names, group->width == 1 ? xstrdup(group->key)
                           : name            ? xformat("%s.%s", group->key, name)
                                             : xformat("%s.%d", group->key, i));
    }
}

static bool read_slice(Slice *slice, Group *group, const Json *entry, Error *err) {
    int64_t start = json_get_int(entry, "start", -1), end = json_get_int(entry, "end", -1);
    if (start < 0 || end <= start || end > INT32_MAX || end - start > CODEC_MAX_JOINTS)
        return refuse(err, "start and end must be whole numbers that span 1 to %d values",
                      CODEC_MAX_JOINTS);
    slice->start = (int32_t)start;
    slice->end = (int32_t)end;
    int32_t width = slice->end - slice->start;
    if (group->width && group->width != width)
        return refuse(err, "it has %d values here and %d in the first data set", width,
                      group->width);
    group->width = width;
    return true;
}

static bool read_joints(Recording *recording, ModalityConfig *config, bool is_state,
                        Json *modality_file, Error *err) {
    Layout *layout = &recording->layout;
    Modality *modality = is_state ? &config->state : &config->action;
    Slices *slices = is_state ? &layout->state : &layout->action;
    const char *section = is_state ? "state" : "action";
    for (Group *group = modality->groups; group < modality->groups + modality->count; group++) {
        Json *entry = find_entry(modality_file, section, group->key, err);
        if (!entry) return false;
        Slice slice;
        if (!read_slice(&slice, group, entry, err))
            return error_at(err, "%s \"%s\"", section, group->key);
        slice.column = xstrdup(
            json_get_string(entry, "original_key", is_state ? "observation.state" : "action"));
        vector_push(slices, slice);
        name_joints(is_state ? &layout->state_names : &layout->action_names, group, &slice,
                    json_get(json_get(recording->info, "features"), slice.column));
    }
    return true;
}

static char *column_of(const Json *entry, const char *prefix, const char *key) {
    const char *original = json_get_string(entry, "original_key", NULL);
    return original ? xstrdup(original) : xformat("%s%s", prefix, key);
}

static Names camera_columns(Json *features) {
    Names names = {""};
    json_object_object_foreach(features, column, feature) {
        if (feature_is_camera(feature)) names_add(&names, column);
    }
    return *names.text ? names : (Names){"none"};
}

static bool read_cameras(Recording *recording, const Modality *video, Json *modality_file,
                         Error *err) {
    Json *features = json_get(recording->info, "features");
    for (const Group *group = video->groups; group < video->groups + video->count; group++) {
        Json *entry = find_entry(modality_file, "video", group->key, err);
        if (!entry) return false;
        char *column = column_of(entry, "observation.images.", group->key);
        Json *feature = json_get(features, column);
        bool is_video = strcmp(json_get_string(feature, "dtype", ""), "video") == 0;
        vector_push(&recording->layout.cameras, (Camera){column, is_video});
        if (!feature_is_camera(feature))
            return refuse(err,
                          "video \"%s\" is the camera \"%s\", which " INFO_FILE " does not have: "
                          "set its original_key to one of %s",
                          group->key, column, camera_columns(features).text);
    }
    return true;
}

static bool read_language(Layout *layout, const char *key, Json *modality_file, Error *err) {
    if (strcmp(key, "task") == 0) return true;
    key += strlen("annotation.");
    Json *entry = find_entry(modality_file, "annotation", key, err);
    if (entry) layout->language = column_of(entry, "annotation.", key);
    return entry != NULL;
}

bool recording_read_layout(Recording *recording, ModalityConfig *config, Json *modality_file,
                           Error *err) {
    return read_cameras(recording, &config->video, modality_file, err) &&
           read_joints(recording, config, true, modality_file, err) &&
           read_joints(recording, config, false, modality_file, err) &&
           read_language(&recording->layout, config->language.groups[0].key, modality_file, err) &&
           modality_place(config, err);
}
