/* XXH3, for fingerprints. Pass one result as the next seed to chain them. */
#pragma once

#include "base/common.h"

uint64_t hash_bytes(const void *bytes, size_t length, uint64_t seed);
uint64_t hash_text(const char *text, uint64_t seed);

typedef struct {
    char text[17];
} HashHex;

HashHex hash_hex(uint64_t hash);
