/* A save is whole or absent. Its files are written under their final names, and then a manifest of
 * their sizes and checksums commits it. docs/checkpoints.md gives the format. */
#pragma once

#include "base/files.h"
#include "base/json.h"

#define MANIFEST_FILE "manifest.json"

enum { FORMAT_VERSION = 1 };

/* A folder being written. */
typedef struct {
    const char *dir;
    Json *files;
} Save;

Save save_begin(const char *dir);
FileWriter *save_open(Save *save, const char *name, Error *err);
bool save_close(Save *save, const char *name, FileWriter *writer, Error *err);
bool save_bytes(Save *save, const char *name, const char *bytes, size_t length, Error *err);
bool save_json(Save *save, const char *name, Json *value, Error *err);
/* If `ok`, writes the manifest: the members of `contents`, the version and the files. Returns
 * whether all is well, and frees the save either way. */
bool save_commit(Save *save, bool ok, Json *contents, Error *err);

/* Reads the manifest, without looking at the files. */
Json *manifest_read(const char *dir, Error *err);
bool manifest_is_from_the_future(const Json *manifest);

typedef enum { VERIFY_SIZES, VERIFY_CHECKSUMS } Verification;
bool manifest_verify(const char *dir, const Json *manifest, Verification how, Error *err);

/* Removes the manifest, and then the files that it lists. A folder without one is left alone. */
bool manifest_withdraw(const char *dir, Error *err);
