/* Reading one stage of tokenizer.json's pipeline, which is null, a step, or a Sequence of steps. */
#pragma once

#include "base/json.h"

enum { STAGE_MAX_STEPS = 16, STEP_MAX_TEXT_BYTES = 16 };

typedef bool StepReader(void *stage, const char *type, const Json *step, Error *err);

/* Calls `read` for each step of definition[name], at most STAGE_MAX_STEPS times. `list_key` is
 * where a Sequence keeps its steps. */
bool stage_read(const Json *definition, const char *name, const char *list_key, StepReader *read,
                void *stage, Error *err);
bool stage_refuse_type(const char *supported, Error *err);

/* NULL unless it is a string of valid UTF-8 with no NUL. */
const char *stage_text(const Json *object, const char *key);
const char *stage_text_of(const Json *value);

/* What a step writes into the text. */
typedef struct {
    char bytes[STEP_MAX_TEXT_BYTES + 1];
    size_t length;
} StepText;

bool step_read_text(const Json *step, const char *key, StepText *out, Error *err);
bool step_read_character(const Json *step, const char *key, StepText *out, Error *err);
/* The index in `names` of step[key], or of `fallback` if that is absent. */
bool step_read_choice(const Json *step, const char *key, const char *const *names, size_t count,
                      const char *fallback, size_t *out, Error *err);
