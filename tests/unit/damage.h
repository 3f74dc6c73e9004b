/* Seeded damage, for the property tests of parsers. */
#pragma once

#include "base/buffer.h"

/* Replaces the contents of `out` with `text` after one to three edits. Each removes, repeats or
 * changes a few bytes, or inserts one of `words`. */
void damage(Buffer *out, const char *text, uint64_t seed, const char *const *words, size_t count);

/* Writes dir/name without syncing it, which thousands of rounds cannot afford. */
void overwrite(const char *dir, const char *name, const char *bytes, size_t length);
