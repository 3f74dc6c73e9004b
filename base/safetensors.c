#include "base/safetensors.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define SINGLE_FILE "model.safetensors"
#define INDEX_FILE "model.safetensors.index.json"

static const char *const format_names[] = {
    [DTYPE_F32] = "F32", [DTYPE_BF16] = "BF16", [DTYPE_F16] = "F16"};

static bool read_size(const Json *array, size_t index, int64_t *size) {
    Json *value = index < json_length(array) ? json_object_array_get_idx(array, index) : NULL;
    *size = json_object_get_int64(value);
    return json_object_is_type(value, json_type_int) && *size >= 0;
}

/* On entry, tensor->offset is where the file's data starts. */
static bool parse_entry(StoredTensor *tensor, const Json *entry, int64_t data_bytes, Error *err) {
    const char *dtype = json_get_string(entry, "dtype", NULL);
    Json *shape = json_get(entry, "shape"), *range = json_get(entry, "data_offsets");
    int64_t begin, end;
    if (!dtype || !json_object_is_type(shape, json_type_array) ||
        json_length(shape) > SAFETENSORS_MAX_DIMS || !read_size(range, 0, &begin) ||
        !read_size(range, 1, &end) || end < begin)
        return refuse(err, "its entry in the header is damaged");
    if (end > data_bytes)
        return refuse(err, "the file is cut short by at least %" PRId64 " bytes: fetch it again",
                      end - data_bytes);

    tensor->offset += begin;
    tensor->count = 1;
    tensor->dims = (int)json_length(shape);
    for (int i = 0; i < tensor->dims; i++)
        if (!read_size(shape, (size_t)i, &tensor->shape[i]) ||
            __builtin_mul_overflow(tensor->count, tensor->shape[i], &tensor->count))
            return refuse(err, "its shape is damaged");

    for (size_t i = 0; i < COUNT_OF(format_names); i++) {
        if (strcmp(dtype, format_names[i]) != 0) continue;
        tensor->is_float = true;
        tensor->dtype = (DType)i;
        int64_t size = (int64_t)dtype_size(tensor->dtype);
        if ((end - begin) % size || (end - begin) / size != tensor->count)
            return refuse(err, "its shape does not match its %" PRId64 " bytes", end - begin);
    }
    return true;
}

static bool parse_header(TensorFiles *files, StoredTensor blank, const char *text, size_t length,
                         int64_t data_bytes, Error *err) {
    Json *header;
    if (!json_parse(text, length, &header, err)) return error_at(err, "header");
    bool ok = json_object_is_type(header, json_type_object) ||
              refuse(err, "the header is not a JSON object");
    if (ok) {
        json_object_object_foreach(header, name, entry) {
            if (strcmp(name, "__metadata__") == 0) continue;
            StoredTensor tensor = blank;
            ok = parse_entry(&tensor, entry, data_bytes, err) || error_at(err, "tensor %s", name);
            if (!ok) break;
            tensor.name = xstrdup(name);
            vector_push(&files->tensors, tensor);
        }
    }
    json_object_put(header);
    return ok;
}

static bool read_header(TensorFiles *files, const char *path, int fd, int64_t size, Error *err) {
    uint64_t length = 0;
    if (!file_read_at(fd, &length, (size_t)min_i64(size, sizeof length), 0, err))
        return error_at(err, "%s", path);
    if (length > SAFETENSORS_MAX_HEADER_BYTES)
        return refuse(err, "%s is not a safetensors file: fetch it again", path);
    int64_t data_start = (int64_t)(sizeof length + length);
    if (data_start > size)
        return refuse(err, "%s is cut short inside its header: fetch it again", path);

    char *text = xmalloc(length);
    StoredTensor blank = {.path = path, .fd = fd, .offset = data_start};
    bool ok = file_read_at(fd, text, length, sizeof length, err) &&
              parse_header(files, blank, text, length, size - data_start, err);
    free(text);
    return ok || error_at(err, "%s", path);
}

static int compare_tensors(const void *a, const void *b) {
    return strcmp(((const StoredTensor *)a)->name, ((const StoredTensor *)b)->name);
}

bool safetensors_open(TensorFiles *files, const char *path, Error *err) {
    int64_t size;
    int fd = file_open_in_place(path, &size, err);
    if (fd < 0) return false;
    char *kept_path = xstrdup(path);
    vector_push(&files->fds, fd);
    vector_push(&files->paths, kept_path);
    bool ok = read_header(files, kept_path, fd, size, err);
    if (files->tensors.count)
        qsort(files->tensors.items, files->tensors.count, sizeof(StoredTensor), compare_tensors);
    return ok;
}

static bool list_shards(const char *dir, Strings *shards, Error *err) {
    Json *index = json_read_object_in(dir, INDEX_FILE, err);
    if (!index) return false;
    Json *map = json_get(index, "weight_map");
    bool ok = json_object_is_type(map, json_type_object) || refuse(err, "it has no weight_map");
    if (ok) {
        json_object_object_foreach(map, tensor, value) {
            const char *shard = value ? json_object_get_string(value) : "";
            ok = path_stays_inside(shard) ||
                 refuse(err, "%s is in \"%s\", which is not a file of this folder", tensor, shard);
            if (!ok) break;
            if (!strings_contain(shards, shard)) vector_push(shards, xstrdup(shard));
        }
    }
    json_object_put(index);
    return ok || error_at(err, "%s/" INDEX_FILE, dir);
}

bool safetensors_model_exists(const char *dir) {
    return dir_has_file(dir, SINGLE_FILE) || dir_has_file(dir, INDEX_FILE);
}

bool safetensors_open_model(TensorFiles *files, const char *dir, Error *err) {
    if (!safetensors_model_exists(dir))
        return refuse(err,
                      "%s has neither " SINGLE_FILE " nor " INDEX_FILE
                      "; convert other formats with transformers' save_pretrained",
                      dir);
    Strings shards = {0};
    Buffer problems = {0};
    bool ok = true;
    if (dir_has_file(dir, SINGLE_FILE))
        vector_push(&shards, xstrdup(SINGLE_FILE));
    else
        ok = list_shards(dir, &shards, err);
    for (size_t i = 0; ok && i < shards.count; i++) {
        char *path = path_join(dir, shards.items[i]);
        if (!safetensors_open(files, path, err))
            buffer_printf(&problems, "%s%s", problems.length ? "\n" : "", err->message);
        free(path);
    }
    if (problems.length) ok = refuse(err, "%s", problems.data);
    buffer_free(&problems);
    strings_free(&shards);
    return ok;
}

void safetensors_close(TensorFiles *files) {
    for (size_t i = 0; i < files->tensors.count; i++) free(files->tensors.items[i].name);
    for (size_t i = 0; i < files->fds.count; i++) close(files->fds.items[i]);
    free(files->tensors.items);
    free(files->fds.items);
    strings_free(&files->paths);
    *files = (TensorFiles){0};
}

const StoredTensor *safetensors_find(const TensorFiles *files, const char *name) {
    StoredTensor key = {.name = (char *)name};
    if (!files->tensors.count) return NULL;
    return bsearch(&key, files->tensors.items, files->tensors.count, sizeof key, compare_tensors);
}

bool safetensors_read(void *out, DType dtype, const StoredTensor *tensor, int64_t first,
                      int64_t count, Error *err) {
    assert(tensor->is_float && first >= 0 && first + count <= tensor->count);
    size_t size = dtype_size(tensor->dtype), bytes = (size_t)count * size;
    void *raw = dtype == tensor->dtype ? out : xmalloc(bytes);
    bool ok = file_read_at(tensor->fd, raw, bytes, tensor->offset + first * (int64_t)size, err);
    if (raw != out) {
        if (ok) dtype_convert(out, dtype, raw, tensor->dtype, count);
        free(raw);
    }
    return ok || error_at(err, "%s", tensor->path);
}

static Json *size_array(const int64_t *sizes, int count) {
    Json *array = json_object_new_array();
    for (int i = 0; i < count; i++) json_object_array_add(array, json_object_new_int64(sizes[i]));
    return array;
}

void safetensors_declare(SafetensorsHeader *header, const char *name, DType dtype, int dims,
                         const int64_t *shape) {
    assert(dtype < COUNT_OF(format_names));
    if (!header->entries) {
        Json *metadata = json_object_new_object();
        json_set_string(metadata, "format", "pt"); /* transformers 4 insists on it */
        header->entries = json_object_new_object();
        json_set(header->entries, "__metadata__", metadata);
    }
    int64_t bytes = (int64_t)dtype_size(dtype);
    for (int i = 0; i < dims; i++) bytes *= shape[i];
    int64_t range[] = {header->data_bytes, header->data_bytes + bytes};
    header->data_bytes += bytes;

    Json *entry = json_object_new_object();
    json_set_string(entry, "dtype", format_names[dtype]);
    json_set(entry, "shape", size_array(shape, dims));
    json_set(entry, "data_offsets", size_array(range, 2));
    json_set(header->entries, name, entry);
}

void safetensors_write_header(FileWriter *writer, SafetensorsHeader *header) {
    const char *text = json_compact(header->entries);
    size_t length = strlen(text);
    uint64_t padded = (uint64_t)round_up((int64_t)length, 8); /* aligns the values */
    writer_write(writer, &padded, sizeof padded);
    writer_write(writer, text, length);
    writer_write(writer, "        ", padded - length);
    json_object_put(header->entries);
    *header = (SafetensorsHeader){0};
}
