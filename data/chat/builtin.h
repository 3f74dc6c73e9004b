/* Templates for base models, which come without one. */
#pragma once

typedef struct {
    const char *name, *source;
    const char *markers[4]; /* each must be one token; the list ends with NULL */
} BuiltinTemplate;

const BuiltinTemplate *builtin_template(const char *name); /* NULL if there is none */
