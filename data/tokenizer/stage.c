/* Walks Sequences, and checks the fields that several kinds of step share. */
#include "data/tokenizer/stage.h"

#include <string.h>

#include "data/tokenizer/unicode.h"

typedef struct {
    const char *list_key;
    StepReader *read;
    void *stage;
    int steps;
} Walk;

static bool walk_step(Walk *walk, const Json *step, Error *err) {
    const char *type = stage_text(step, "type");
    if (!type) return refuse(err, "a step has no \"type\"");
    if (strcmp(type, "Sequence") != 0) {
        if (walk->steps++ == STAGE_MAX_STEPS)
            return refuse(err, "over the limit of %d steps", STAGE_MAX_STEPS);
        return walk->read(walk->stage, type, step, err) || error_at(err, "%.80s", type);
    }
    const Json *list = json_get(step, walk->list_key);
    if (!json_object_is_type(list, json_type_array))
        return refuse(err, "a Sequence has no \"%s\"", walk->list_key);
    for (size_t i = 0; i < json_length(list); i++)
        if (!walk_step(walk, json_object_array_get_idx(list, i), err)) return false;
    return true;
}

bool stage_read(const Json *definition, const char *name, const char *list_key, StepReader *read,
                void *stage, Error *err) {
    Walk walk = {list_key, read, stage, 0};
    const Json *step = json_get(definition, name);
    return !step || walk_step(&walk, step, err) || error_at(err, "%s", name);
}

bool stage_refuse_type(const char *supported, Error *err) {
    return refuse(err, "not supported (only %s)", supported);
}

const char *stage_text_of(const Json *value) {
    if (!json_object_is_type(value, json_type_string)) return NULL;
    const char *text = json_object_get_string((Json *)value);
    size_t length = (size_t)json_object_get_string_len(value);
    return utf8_valid_prefix(text, strlen(text)) == length ? text : NULL;
}

const char *stage_text(const Json *object, const char *key) {
    return stage_text_of(json_get(object, key));
}

bool step_read_text(const Json *step, const char *key, StepText *out, Error *err) {
    const char *text = stage_text(step, key);
    if (!text || strlen(text) > STEP_MAX_TEXT_BYTES)
        return refuse(err, "\"%s\" must be text of at most %d bytes", key, STEP_MAX_TEXT_BYTES);
    out->length = strlen(text);
    memcpy(out->bytes, text, out->length + 1);
    return true;
}

bool step_read_character(const Json *step, const char *key, StepText *out, Error *err) {
    if (step_read_text(step, key, out, err) && out->length == utf8_width(out->bytes[0]))
        return true;
    return refuse(err, "\"%s\" must be one character", key);
}

bool step_read_choice(const Json *step, const char *key, const char *const *names, size_t count,
                      const char *fallback, size_t *out, Error *err) {
    const char *name = json_get_string(step, key, fallback);
    for (*out = 0; *out < count; ++*out)
        if (strcmp(names[*out], name) == 0) return true;
    return refuse(err, "the %s \"%.80s\" is not supported", key, name);
}
