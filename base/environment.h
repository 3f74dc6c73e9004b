/* Environment variables that go by several names. */
#pragma once

#include <stdlib.h>

/* The value of the first that is set and not empty, or NULL. */
#define ENV_FIRST(...) env_first((const char *const[]){__VA_ARGS__, NULL})

static inline const char *env_first(const char *const *names) {
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value && *value) return value;
    }
    return NULL;
}
