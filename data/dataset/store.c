/* Two files: one with each example's ids followed by its labels, and an index of fixed entries. */
#include "data/dataset/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/files.h"

typedef struct {
    int64_t offset; /* in values */
    int64_t line;
    int32_t length, targets;
} Entry;

typedef struct {
    FILE *file;
    size_t bytes;
    void *map;
} Spool;

struct ExampleStore {
    Spool values, index;
};

static const char *temporary_dir(void) {
    const char *dir = getenv("TMPDIR");
    return dir && *dir ? dir : "/tmp";
}

static bool fail_on_disk(Error *err) {
    return fail(err,
                "cannot keep the tokenized data in %s: %s. Set TMPDIR to a writable folder with "
                "room for 8 bytes a token",
                temporary_dir(), strerror(errno));
}

static bool spool_open(Spool *spool, Error *err) {
    char *path = path_join(temporary_dir(), "finetune-tokens-XXXXXX");
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0) {
        unlink(path);
        spool->file = fdopen(descriptor, "w+b");
    }
    bool ok = spool->file || fail_on_disk(err);
    if (!ok && descriptor >= 0) close(descriptor);
    free(path);
    return ok;
}

static bool spool_write(Spool *spool, const void *bytes, size_t length, Error *err) {
    spool->bytes += length;
    return fwrite(bytes, 1, length, spool->file) == length || fail_on_disk(err);
}

static bool spool_map(Spool *spool, Error *err) {
    if (fflush(spool->file) != 0) return fail_on_disk(err);
    void *map = mmap(NULL, spool->bytes, PROT_READ, MAP_SHARED, fileno(spool->file), 0);
    if (map == MAP_FAILED) return fail_on_disk(err);
    spool->map = map;
    return true;
}

static void spool_close(Spool *spool) {
    if (spool->map) munmap(spool->map, spool->bytes);
    if (spool->file) fclose(spool->file);
}

ExampleStore *store_create(Error *err) {
    ExampleStore *store = NEW(ExampleStore);
    if (spool_open(&store->values, err) && spool_open(&store->index, err)) return store;
    store_free(store);
    return NULL;
}

void store_free(ExampleStore *store) {
    if (!store) return;
    spool_close(&store->values);
    spool_close(&store->index);
    free(store);
}

bool store_append(ExampleStore *store, Example example, Error *err) {
    Entry entry = {(int64_t)(store->values.bytes / sizeof(int32_t)), example.line, example.length,
                   example.targets};
    size_t bytes = (size_t)example.length * sizeof(int32_t);
    return spool_write(&store->index, &entry, sizeof entry, err) &&
           spool_write(&store->values, example.ids, bytes, err) &&
           spool_write(&store->values, example.labels, bytes, err);
}

bool store_seal(ExampleStore *store, Error *err) {
    return spool_map(&store->values, err) && spool_map(&store->index, err);
}

Example store_example(const ExampleStore *store, int64_t index) {
    assert(index >= 0 && (size_t)index < store->index.bytes / sizeof(Entry));
    Entry entry = ((const Entry *)store->index.map)[index];
    const int32_t *ids = (const int32_t *)store->values.map + entry.offset;
    return (Example){ids, ids + entry.length, entry.length, entry.targets, entry.line};
}
