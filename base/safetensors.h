/* The safetensors format: a JSON header, then tensors back to back. Values are read and written in
 * pieces, so no file is ever held whole. */
#pragma once

#include "base/files.h"
#include "base/json.h"
#include "base/tensor.h"

enum { SAFETENSORS_MAX_DIMS = 8 };
#define SAFETENSORS_MAX_HEADER_BYTES (100 * MIB)

typedef struct {
    char *name;
    bool is_float; /* F32, BF16 or F16: only these can be read */
    DType dtype;
    int dims;
    int64_t shape[SAFETENSORS_MAX_DIMS];
    int64_t count;
    const char *path;
    int fd;
    int64_t offset; /* of its first byte in the file */
} StoredTensor;

/* The tensors of one or more files. Start from {0}. */
typedef struct {
    VECTOR(StoredTensor) tensors; /* sorted by name */
    Strings paths;
    VECTOR(int) fds;
} TensorFiles;

bool safetensors_open(TensorFiles *files, const char *path, Error *err);
/* Opens a model folder's model.safetensors, or every shard of its index. The error lists all the
 * files that are missing or damaged. */
bool safetensors_open_model(TensorFiles *files, const char *dir, Error *err);
bool safetensors_model_exists(const char *dir);
void safetensors_close(TensorFiles *files);

const StoredTensor *safetensors_find(const TensorFiles *files, const char *name);
/* Reads `count` values from the `first`, converted to `dtype`. */
bool safetensors_read(void *out, DType dtype, const StoredTensor *tensor, int64_t first,
                      int64_t count, Error *err);

/* To write a file, declare each tensor, write the header, and then the values in the same order. */
typedef struct {
    Json *entries;
    int64_t data_bytes;
} SafetensorsHeader;

void safetensors_declare(SafetensorsHeader *header, const char *name, DType dtype, int dims,
                         const int64_t *shape);
void safetensors_write_header(FileWriter *writer, SafetensorsHeader *header); /* and empties it */
