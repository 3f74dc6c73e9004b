#include "data/robot/config/modality.h"

#include <string.h>

#include "base/files.h"
#include "data/robot/config/python.h"
#include "data/robot/names.h"

static const char *const modality_names[] = {"video", "state", "action", "language", NULL};
static const char *const modality_fields[] = {"delta_indices",          "modality_keys",
                                              "sin_cos_embedding_keys", "mean_std_embedding_keys",
                                              "action_configs",         NULL};
static const char *const action_fields[] = {"rep", "type", "format", "state_key", NULL};

static bool check_fields(Json *object, const char *const *known, Error *err) {
    if (!json_object_is_type(object, json_type_object))
        return refuse(err, "expected an object with %s", names_of_list(known).text);
    json_object_object_foreach(object, key, value) {
        (void)value;
        const char *const *name = known;
        while (*name && strcmp(*name, key) != 0) name++;
        if (!*name)
            return refuse(err, "unknown key \"%s\": the keys are %s", key,
                          names_of_list(known).text);
    }
    return true;
}

static Group *find_group(const Modality *modality, const char *key) {
    for (int32_t i = 0; i < modality->count; i++)
        if (strcmp(modality->groups[i].key, key) == 0) return &modality->groups[i];
    return NULL;
}

static const char *string_at(const Json *array, size_t index) {
    Json *item = json_object_array_get_idx(array, index);
    return json_object_is_type(item, json_type_string) ? json_object_get_string(item) : NULL;
}

static bool parse_deltas(Modality *modality, const Json *deltas, Error *err) {
    size_t steps = json_length(deltas);
    if (steps == 0 || steps > MODALITY_MAX_STEPS)
        return refuse(err, "delta_indices must list 1 to %d whole numbers", MODALITY_MAX_STEPS);
    modality->steps = (int32_t)steps;
    modality->deltas = NEW_ARRAY(int32_t, steps);
    for (size_t i = 0; i < steps; i++) {
        Json *item = json_object_array_get_idx(deltas, i);
        int32_t delta = modality->deltas[i] = json_object_get_int(item);
        if (!json_object_is_type(item, json_type_int) || delta < -MODALITY_MAX_DELTA ||
            delta > MODALITY_MAX_DELTA)
            return refuse(err, "delta_indices has %s, not a whole number within %d of 0",
                          json_compact(item), MODALITY_MAX_DELTA);
    }
    return true;
}

static bool parse_keys(Modality *modality, const Json *keys, Error *err) {
    size_t count = json_length(keys);
    if (count == 0 || count > MODALITY_MAX_KEYS)
        return refuse(err, "modality_keys must list 1 to %d names", MODALITY_MAX_KEYS);
    modality->groups = NEW_ARRAY(Group, count);
    for (size_t i = 0; i < count; i++) {
        const char *key = string_at(keys, i);
        if (!key) return refuse(err, "modality_keys must be strings");
        if (find_group(modality, key)) return refuse(err, "modality_keys has \"%s\" twice", key);
        modality->groups[modality->count++].key = key;
    }
    return true;
}

static bool mark_groups(Modality *modality, Json *json, const char *field, bool sin_cos,
                        Error *err) {
    Json *keys = json_get(json, field);
    if (keys && !json_object_is_type(keys, json_type_array))
        return refuse(err, "%s must be a list of names", field);
    for (size_t i = 0; i < json_length(keys); i++) {
        const char *key = string_at(keys, i);
        Group *group = key ? find_group(modality, key) : NULL;
        if (!group)
            return refuse(err, "%s has %s, which is not among modality_keys", field,
                          json_compact(json_object_array_get_idx(keys, i)));
        *(sin_cos ? &group->sin_cos : &group->mean_std) = true;
    }
    return true;
}

/* Also writes the member as the server spells it. */
static bool parse_member(int *member, Json *entry, const char *field, const char *const *members,
                         Error *err) {
    for (*member = 0; members[*member]; ++*member) {
        if (strcasecmp(json_get_string(entry, field, ""), members[*member]) != 0) continue;
        json_set_string(entry, field, members[*member]);
        return true;
    }
    return refuse(err, "%s is %s, not one of %s", field, json_compact(json_get(entry, field)),
                  names_of_list(members).text);
}

static bool parse_action(Group *group, Json *entry, const Modality *state, Error *err) {
    static const char *const reps[] = {"ABSOLUTE", "RELATIVE", "DELTA", NULL};
    static const char *const types[] = {"NON_EEF", "EEF", NULL};
    static const char *const formats[] = {
        [POSE_JOINTS] = "DEFAULT", [POSE_ROT6D] = "XYZ_ROT6D", [POSE_ROTVEC] = "XYZ_ROTVEC", NULL};
    int rep, is_eef, format;
    if (!check_fields(entry, action_fields, err) || !parse_member(&rep, entry, "rep", reps, err) ||
        !parse_member(&is_eef, entry, "type", types, err) ||
        !parse_member(&format, entry, "format", formats, err))
        return false;
    if (!json_get(entry, "state_key"))
        json_set(entry, "state_key", NULL);
    else if (!json_get_string(entry, "state_key", NULL))
        return refuse(err, "state_key must be a name or null");
    const char *state_key = json_get_string(entry, "state_key", group->key);
    group->state = find_group(state, state_key);
    group->relative = strcmp(reps[rep], "RELATIVE") == 0;
    group->delta = strcmp(reps[rep], "DELTA") == 0;
    if (!group->relative) return true;
    if (!group->state)
        return refuse(err,
                      "it is RELATIVE to the state \"%s\", which is not among the state's "
                      "modality_keys: add it there, or set state_key",
                      state_key);
    if (is_eef) group->format = (PoseFormat)format;
    return !is_eef || format != POSE_JOINTS ||
           refuse(err, "a RELATIVE EEF action needs the format XYZ_ROT6D or XYZ_ROTVEC");
}

static bool parse_actions(ModalityConfig *config, Json *entries, Error *err) {
    Modality *action = &config->action;
    if (entries && json_length(entries) != (size_t)action->count)
        return refuse(err,
                      "action: action_configs must have one entry for each of the %d "
                      "modality_keys, not %zu",
                      action->count, json_length(entries));
    for (int32_t i = 0; i < action->count; i++) {
        Group *group = &action->groups[i];
        group->state = find_group(&config->state, group->key);
        if (entries && !parse_action(group, json_object_array_get_idx(entries, (size_t)i),
                                     &config->state, err))
            return error_at(err, "action \"%s\"", group->key);
    }
    return true;
}

static bool parse_modality(Modality *modality, Json *given, Json *kept, Error *err) {
    if (!check_fields(given, modality_fields, err)) return false;
    for (const char *const *field = modality_fields; *field; field++)
        json_set(kept, *field, json_copy(json_get(given, *field)));
    return parse_deltas(modality, json_get(kept, "delta_indices"), err) &&
           parse_keys(modality, json_get(kept, "modality_keys"), err) &&
           mark_groups(modality, kept, "sin_cos_embedding_keys", true, err) &&
           mark_groups(modality, kept, "mean_std_embedding_keys", false, err);
}

static bool check_language(const Modality *language, Error *err) {
    const char *key = language->groups[0].key;
    if (language->count != 1 || language->steps != 1)
        return refuse(err, "language: give one key and one delta index");
    return strcmp(key, "task") == 0 || strncmp(key, "annotation.", strlen("annotation.")) == 0 ||
           refuse(err, "language: the key must be \"task\" or \"annotation.NAME\", not \"%s\"",
                  key);
}

bool modality_config_parse(ModalityConfig *config, Json *json, Error *err) {
    Modality *modalities[] = {&config->video, &config->state, &config->action, &config->language};
    if (!check_fields(json, modality_names, err)) return false;
    config->json = json_object_new_object();
    for (size_t i = 0; i < COUNT_OF(modalities); i++) {
        const char *name = modality_names[i];
        Json *kept = json_object_new_object();
        json_set(config->json, name, kept);
        if (!parse_modality(modalities[i], json_get(json, name), kept, err))
            return error_at(err, "%s", name);
        if (modalities[i] != &config->action && json_get(kept, "action_configs"))
            return refuse(err, "%s: only the action has action_configs", name);
    }
    return check_language(&config->language, err) &&
           parse_actions(config, json_get(json_get(config->json, "action"), "action_configs"), err);
}

static Json *read_python(const char *path, Error *err) {
    Buffer text = {0};
    Json *configs = NULL;
    if (file_read(path, PYTHON_MAX_BYTES, &text, err)) {
        configs = python_read_configs(text.data, text.length, err);
        if (!configs) error_prepend(err, "%s", path);
    }
    buffer_free(&text);
    return configs;
}

bool modality_config_read(ModalityConfig *config, const char *path, const char *tag, Error *err) {
    const char *suffix = strrchr(path, '.');
    bool is_python = suffix && strcmp(suffix, ".py") == 0;
    Json *file = is_python ? read_python(path, err) : json_read_object(path, err);
    if (!file) return false;
    Json *json = json_get(file, tag);
    if (!json && !is_python) json = file;
    bool ok;
    if (json)
        ok = modality_config_parse(config, json, err);
    else if (json_object_object_length(file) == 0)
        ok = refuse(err, "it never calls register_modality_config");
    else
        ok =
            refuse(err, "it registers %s, but embodiment_tag is %s", names_of_keys(file).text, tag);
    json_object_put(file);
    return ok || error_at(err, "%s", path);
}

void modality_config_free(ModalityConfig *config) {
    Modality *modalities[] = {&config->video, &config->state, &config->action, &config->language};
    for (size_t i = 0; i < COUNT_OF(modalities); i++) {
        free(modalities[i]->deltas);
        free(modalities[i]->groups);
    }
    json_object_put(config->json);
}

static void place_groups(Modality *modality) {
    modality->width = 0;
    for (int32_t i = 0; i < modality->count; i++) {
        modality->groups[i].offset = modality->width;
        modality->width += modality->groups[i].width;
    }
}

bool modality_place(ModalityConfig *config, Error *err) {
    place_groups(&config->state);
    place_groups(&config->action);
    for (int32_t i = 0; i < config->action.count; i++) {
        const Group *group = &config->action.groups[i];
        if (!group->relative) continue;
        if (group->width != group->state->width)
            return refuse(err,
                          "the action \"%s\" has %d values but is RELATIVE to the state \"%s\", "
                          "which has %d",
                          group->key, group->width, group->state->key, group->state->width);
        int32_t wanted = group->format == POSE_ROT6D ? 9 : 6;
        if (group->format != POSE_JOINTS && group->width != wanted)
            return refuse(err, "the action \"%s\" has %d values, but its EEF format has %d",
                          group->key, group->width, wanted);
    }
    return true;
}

int64_t modality_samples(const ModalityConfig *config, int64_t length) {
    const Modality *modalities[] = {&config->video, &config->state, &config->action,
                                    &config->language};
    int64_t reach = 0;
    for (size_t i = 0; i < COUNT_OF(modalities); i++)
        for (int32_t step = 0; step < modalities[i]->steps; step++)
            reach = max_i64(reach, modalities[i]->deltas[step]);
    const Modality *action = &config->action;
    reach = max_i64(reach, action->deltas[action->steps - 1] - action->deltas[0]);
    return max_i64(length - reach, 0);
}

Json *modality_json(int32_t steps, Json *keys) {
    Json *modality = json_object_new_object(), *deltas = json_object_new_array();
    for (int32_t i = 0; i < steps; i++) json_object_array_add(deltas, json_object_new_int(i));
    json_set(modality, "delta_indices", deltas);
    json_set(modality, "modality_keys", keys);
    return modality;
}

Json *modality_action_json(bool relative, const char *state_key) {
    Json *entry = json_object_new_object();
    json_set_string(entry, "rep", relative ? "RELATIVE" : "ABSOLUTE");
    json_set_string(entry, "type", "NON_EEF");
    json_set_string(entry, "format", "DEFAULT");
    json_set_string(entry, "state_key", state_key);
    return entry;
}
