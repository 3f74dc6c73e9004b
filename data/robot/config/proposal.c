#include "data/robot/config/proposal.h"

#include <string.h>

#include "data/robot/config/modality.h"
#include "data/robot/lerobot/features.h"

enum { USUAL_HORIZON = 16 };

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* Such joints are opened and closed, so their targets are better absolute. */
static bool names_gripper(const char *name) {
    return name && (strcasestr(name, "grip") || strcasestr(name, "hand") ||
                    strcasestr(name, "finger") || strcasestr(name, "jaw"));
}

/* Adds {"original_key": column} under the name, or NAME_2 and so on if that is taken. */
static Json *add_entry(Json *section, const char *name, const char *column) {
    char *key = xstrdup(name);
    for (int n = 2; json_get(section, key); n++) {
        free(key);
        key = xformat("%s_%d", name, n);
    }
    Json *entry = json_object_new_object();
    json_set_string(entry, "original_key", column);
    json_set(section, key, entry);
    free(key);
    return entry;
}

/* Cuts the column wherever its joints' names turn to or from a gripper's. */
static void add_slices(Json *section, const char *name, const char *column, const Json *feature) {
    int64_t width = feature_width(feature);
    bool has_names = feature_joint_name(feature, 0) != NULL;
    for (int64_t start = 0, end; start < width; start = end) {
        bool is_gripper = names_gripper(feature_joint_name(feature, start));
        end = has_names ? start + 1 : width;
        while (end < width && names_gripper(feature_joint_name(feature, end)) == is_gripper) end++;
        Json *entry = add_entry(section, is_gripper ? "gripper" : name, column);
        json_set_int(entry, "start", start);
        json_set_int(entry, "end", end);
    }
}

static Json *joint_section(Json *features, const char *usual, const char *prefix) {
    Json *section = json_object_new_object();
    if (json_get(features, usual)) {
        add_slices(section, "arm", usual, json_get(features, usual));
        return section;
    }
    json_object_object_foreach(features, column, feature) {
        if (after(column, prefix) && feature_is_float(feature))
            add_slices(section, strrchr(column, '.') ? strrchr(column, '.') + 1 : column, column,
                       feature);
    }
    return section;
}

Json *propose_modality_file(const Json *info) {
    Json *file = json_object_new_object(), *video = json_object_new_object(),
         *annotation = json_object_new_object();
    Json *features = json_get(info, "features");
    json_object_object_foreach(features, column, feature) {
        const char *name = after(column, "observation.images.");
        if (!name) name = after(column, "observation.");
        if (feature_is_camera(feature)) add_entry(video, name ? name : column, column);
    }
    add_entry(annotation, "human.task_description", "task_index");
    json_set(file, "state", joint_section(features, "observation.state", "observation."));
    json_set(file, "action", joint_section(features, "action", "action"));
    json_set(file, "video", video);
    json_set(file, "annotation", annotation);
    return file;
}

static Json *keys_of(Json *section) {
    Json *keys = json_object_new_array();
    if (!json_object_is_type(section, json_type_object)) return keys;
    json_object_object_foreach(section, key, entry) {
        (void)entry;
        json_object_array_add(keys, json_object_new_string(key));
    }
    return keys;
}

static const char *key_at(const Json *keys, size_t index) {
    return json_object_get_string(json_object_array_get_idx(keys, index));
}

/* An action is taken for a target of the state when their joints have the same names. */
static bool targets_state(const Json *action, const Json *state, const Json *features) {
    const Json *actions = json_get(features, json_get_string(action, "original_key", "action"));
    const Json *states =
        json_get(features, json_get_string(state, "original_key", "observation.state"));
    int64_t a = json_get_int(action, "start", -1), s = json_get_int(state, "start", -1);
    if (a < 0 || s < 0) return false;
    for (; a < json_get_int(action, "end", 0); a++, s++) {
        const char *target = feature_joint_name(actions, a), *joint = feature_joint_name(states, s);
        if (!target || !joint || strcmp(target, joint) != 0) return false;
    }
    return s == json_get_int(state, "end", -1);
}

static Json *language_keys(Json *annotation) {
    Json *all = keys_of(annotation), *keys = json_object_new_array();
    const char *best = NULL;
    for (size_t i = json_length(all); i-- > 0;)
        if (strstr(key_at(all, i), "task") || strstr(key_at(all, i), "instruction"))
            best = key_at(all, i);
    char *key = best ? xformat("annotation.%s", best) : xstrdup("task");
    json_object_array_add(keys, json_object_new_string(key));
    free(key);
    json_object_put(all);
    return keys;
}

Json *propose_modality_config(const Json *modality_file, const Json *info, int32_t max_horizon) {
    Json *states = json_get(modality_file, "state"), *actions = json_get(modality_file, "action");
    Json *keys = keys_of(actions), *entries = json_object_new_array();
    for (size_t i = 0; i < json_length(keys); i++) {
        const char *key = key_at(keys, i);
        bool relative =
            !names_gripper(key) && targets_state(json_get(actions, key), json_get(states, key),
                                                 json_get(info, "features"));
        json_object_array_add(entries, modality_action_json(relative, NULL));
    }
    Json *config = json_object_new_object();
    Json *action = modality_json((int32_t)min_i64(USUAL_HORIZON, max_horizon), keys);
    json_set(action, "action_configs", entries);
    json_set(config, "video", modality_json(1, keys_of(json_get(modality_file, "video"))));
    json_set(config, "state", modality_json(1, keys_of(states)));
    json_set(config, "action", action);
    json_set(config, "language",
             modality_json(1, language_keys(json_get(modality_file, "annotation"))));
    return config;
}
