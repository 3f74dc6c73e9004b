#pragma once

#include "base/json.h"

/* Turns flags into the object that a config file would hold, with values still as text. `path` gets
 * the config file's name, or NULL. */
Json *flags_parse(int count, char *const *args, const char **path, Error *err);

/* `key` with each - as _, for the caller to free. */
char *flags_normal_name(const char *key, size_t length);
