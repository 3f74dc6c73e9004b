/* Names joined with commas, for a message that lists the right ones. A long list is cut. */
#pragma once

#include "base/json.h"

typedef struct {
    char text[1024];
} Names;

void names_add(Names *names, const char *name);
Names names_of_list(const char *const *list); /* which ends in NULL */
Names names_of_keys(Json *object);            /* "none" if it has none */
