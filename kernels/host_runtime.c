/* Memory and events of the back ends that compute on the host, where nothing is queued. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/host_memory.h"
#include "base/log.h"
#include "kernels/backend.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>

static void tell_sanitizer(void *start, size_t bytes, bool usable) {
    if (usable)
        __asan_unpoison_memory_region(start, bytes);
    else
        __asan_poison_memory_region(start, bytes);
}
static ArenaWatcher *const host_watcher = tell_sanitizer;
#else
static ArenaWatcher *const host_watcher = NULL;
#endif

typedef struct {
    double seconds;
} HostEvent;

static size_t host_free_bytes(Device *dev) {
    (void)dev;
    return host_memory_available();
}

static bool host_arena(Device *dev, MemoryKind kind, size_t bytes, Arena *arena, Error *err) {
    (void)dev, (void)kind;
    void *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return refuse(err, "cannot get %s of host memory: %s", pretty_bytes((double)bytes).text,
                      strerror(errno));
    madvise(base, bytes, MADV_HUGEPAGE); /* A product walks more rows than the TLB has pages. */
    *arena = arena_over(base, bytes, host_watcher);
    return true;
}

static void host_arena_free(Device *dev, MemoryKind kind, Arena *arena) {
    (void)dev, (void)kind;
    if (arena->watcher) arena->watcher(arena->base, arena->capacity, true);
    munmap(arena->base, arena->capacity);
}

static void host_copy(Device *dev, Stream stream, void *to, const void *from, size_t bytes) {
    (void)dev, (void)stream;
    memcpy(to, from, bytes);
}

static void host_zero(Device *dev, Stream stream, void *start, size_t bytes) {
    (void)dev, (void)stream;
    memset(start, 0, bytes);
}

static void host_sync(Device *dev) {
    (void)dev;
}

static Event *host_event_create(Device *dev) {
    (void)dev;
    return (Event *)NEW(HostEvent);
}

static void host_event_free(Device *dev, Event *event) {
    (void)dev;
    free(event);
}

static void host_event_record(Device *dev, Event *event, Stream stream) {
    (void)dev, (void)stream;
    ((HostEvent *)event)->seconds = clock_seconds();
}

static void host_event_await(Device *dev, Event *event, Stream stream) {
    (void)dev, (void)event, (void)stream;
}

static void host_event_sync(Device *dev, Event *event) {
    (void)dev, (void)event;
}

static double host_event_seconds(Device *dev, Event *from, Event *to) {
    (void)dev;
    return ((HostEvent *)to)->seconds - ((HostEvent *)from)->seconds;
}

static void *host_native_stream(Device *dev, Stream stream) {
    (void)dev, (void)stream;
    return NULL;
}

const Runtime host_runtime = {
    .free_bytes = host_free_bytes,
    .arena = host_arena,
    .arena_free = host_arena_free,
    .copy = host_copy,
    .zero = host_zero,
    .sync = host_sync,
    .event_create = host_event_create,
    .event_free = host_event_free,
    .event_record = host_event_record,
    .event_await = host_event_await,
    .event_sync = host_event_sync,
    .event_seconds = host_event_seconds,
    .native_stream = host_native_stream,
};
