/* A case's reference.safetensors, whose integers and bytes base/ does not read. What is asked for
 * and missing is fatal. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

typedef struct {
    Buffer file;
    Json *header;
    const char *data;
} Reference;

Reference reference_read(const char *dir);
void reference_free(Reference *reference);

int64_t reference_size(const Reference *reference, const char *name, size_t dimension);
int64_t reference_bytes(const Reference *reference, const char *name);
const void *reference_data(const Reference *reference, const char *name);
int64_t reference_integer(const Reference *reference, const char *name, int64_t index);
