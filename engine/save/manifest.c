#include "engine/save/manifest.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/hash.h"

Save save_begin(const char *dir) {
    return (Save){dir, json_object_new_array()};
}

FileWriter *save_open(Save *save, const char *name, Error *err) {
    char *path = path_join(save->dir, name), *slash = strrchr(path, '/');
    *slash = '\0';
    bool has_folder = slash == path || dir_create(path, err);
    *slash = '/';
    FileWriter *writer = has_folder ? writer_open(path, err) : NULL;
    free(path);
    return writer;
}

bool save_close(Save *save, const char *name, FileWriter *writer, Error *err) {
    FileSum sum;
    if (!writer_close(writer, &sum, err)) return false;
    Json *file = json_object_new_object();
    json_set_string(file, "name", name);
    json_set_int(file, "bytes", (int64_t)sum.bytes);
    json_set_string(file, "xxh3", hash_hex(sum.xxh3).text);
    json_object_array_add(save->files, file);
    return true;
}

bool save_bytes(Save *save, const char *name, const char *bytes, size_t length, Error *err) {
    FileWriter *writer = save_open(save, name, err);
    if (!writer) return false;
    writer_write(writer, bytes, length);
    return save_close(save, name, writer, err);
}

bool save_json(Save *save, const char *name, Json *value, Error *err) {
    char *text = xformat("%s\n", json_pretty(value));
    bool ok = save_bytes(save, name, text, strlen(text), err);
    free(text);
    return ok;
}

bool save_commit(Save *save, bool ok, Json *contents, Error *err) {
    Json *manifest = json_object_new_object();
    json_set_int(manifest, "format_version", FORMAT_VERSION);
    json_object_object_foreach(contents, key, value)
        json_set(manifest, key, json_object_get(value));
    json_set(manifest, "files", save->files);
    ok = ok && save_json(save, MANIFEST_FILE, manifest, err);
    json_object_put(manifest);
    return ok;
}

Json *manifest_read(const char *dir, Error *err) {
    Json *manifest = json_read_object_in(dir, MANIFEST_FILE, err);
    if (!manifest || json_get_int(manifest, "format_version", 0) >= 1) return manifest;
    error_set(err, EXIT_BAD_INPUT, "%s/" MANIFEST_FILE " was not written by finetune", dir);
    json_object_put(manifest);
    return NULL;
}

bool manifest_is_from_the_future(const Json *manifest) {
    return json_get_int(manifest, "format_version", 0) > FORMAT_VERSION;
}

/* NULL for a name that leaves the folder. */
static char *listed_path(const char *dir, const Json *file) {
    const char *name = json_get_string(file, "name", "");
    return path_stays_inside(name) ? path_join(dir, name) : NULL;
}

static bool verify_file(const char *path, const Json *file, Verification how, Error *err) {
    struct stat status;
    FileSum sum;
    int64_t bytes = json_get_int(file, "bytes", -1);
    if (stat(path, &status) != 0) return refuse(err, "%s is missing", path);
    if (status.st_size != bytes)
        return refuse(err, "%s has %" PRId64 " bytes and should have %" PRId64, path,
                      (int64_t)status.st_size, bytes);
    if (how == VERIFY_SIZES) return true;
    return file_sum(path, &sum, err) &&
           (strcmp(hash_hex(sum.xxh3).text, json_get_string(file, "xxh3", "")) == 0 ||
            refuse(err, "%s is damaged: its checksum has changed", path));
}

bool manifest_verify(const char *dir, const Json *manifest, Verification how, Error *err) {
    Json *files = json_get(manifest, "files");
    bool ok = true;
    for (size_t i = 0; ok && i < json_length(files); i++) {
        Json *file = json_object_array_get_idx(files, i);
        char *path = listed_path(dir, file);
        ok = path ? verify_file(path, file, how, err)
                  : refuse(err, "%s/" MANIFEST_FILE " names a file outside its folder", dir);
        free(path);
    }
    return ok;
}

bool manifest_withdraw(const char *dir, Error *err) {
    Error ignored;
    Json *manifest = manifest_read(dir, &ignored), *files = json_get(manifest, "files");
    char *own_path = path_join(dir, MANIFEST_FILE);
    bool ok = !manifest || tree_remove(own_path, err);
    for (size_t i = 0; ok && i < json_length(files); i++) {
        char *path = listed_path(dir, json_object_array_get_idx(files, i));
        if (path && path_is_file(path)) ok = tree_remove(path, err);
        free(path);
    }
    free(own_path);
    json_object_put(manifest);
    return ok;
}
