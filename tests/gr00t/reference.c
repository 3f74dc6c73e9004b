#include "tests/gr00t/reference.h"

#include <string.h>

#include "base/files.h"

Reference reference_read(const char *dir) {
    Reference reference = {0};
    Error err;
    char *path = path_join(dir, "reference.safetensors");
    if (!file_read(path, 4 * GIB, &reference.file, &err)) fatal("%s", err.message);
    uint64_t length = 0;
    if (reference.file.length > sizeof length) memcpy(&length, reference.file.data, sizeof length);
    if (!length || length > reference.file.length - sizeof length) fatal("%s is cut short", path);
    if (!json_parse(reference.file.data + sizeof length, length, &reference.header, &err))
        fatal("%s: %s", path, err.message);
    reference.data = reference.file.data + sizeof length + length;
    free(path);
    return reference;
}

void reference_free(Reference *reference) {
    json_object_put(reference->header);
    buffer_free(&reference->file);
}

static int64_t field(const Reference *reference, const char *name, const char *key, size_t index) {
    Json *list = json_get(json_get(reference->header, name), key);
    if (index >= json_length(list))
        fatal("the reference has no %s with %zu dimensions", name, index + 1);
    return json_object_get_int64(json_object_array_get_idx(list, index));
}

int64_t reference_size(const Reference *reference, const char *name, size_t dimension) {
    return field(reference, name, "shape", dimension);
}

int64_t reference_bytes(const Reference *reference, const char *name) {
    return field(reference, name, "data_offsets", 1) - field(reference, name, "data_offsets", 0);
}

const void *reference_data(const Reference *reference, const char *name) {
    return reference->data + field(reference, name, "data_offsets", 0);
}

int64_t reference_integer(const Reference *reference, const char *name, int64_t index) {
    int64_t value;
    memcpy(&value, (const char *)reference_data(reference, name) + 8 * index, sizeof value);
    return value;
}
