#include "tests/cudasim/gpu/pinned.h"

#include <string.h>

VECTORISED static void check_unchanged(const Allocation *allocation, size_t offset, size_t bytes,
                                       const char *operation) {
    uint32_t changed = 0;
    for (size_t i = offset; i < offset + bytes; i++) {
        const uint8_t device_copy = allocation->data[i];
        const uint8_t expected = allocation->writers[i] ? POISON : device_copy;
        changed |= ((allocation->readers[i] | allocation->writers[i]) != 0) &
                   (allocation->base[i] != expected);
    }
    if (changed)
        sim_fault("race with the host: it changed pinned memory (%zu bytes at offset %zu) without "
                  "waiting for %s",
                  bytes, offset, operation);
}

VECTORISED static void copy_unheld(uint8_t *restrict to, const uint8_t *from,
                                   const uint32_t *readers, const uint32_t *writers, size_t bytes) {
    for (size_t i = 0; i < bytes; i++) {
        const uint8_t kept = to[i], copied = from[i];
        to[i] = readers[i] | writers[i] ? kept : copied;
    }
}

void pinned_fetch(Allocation *allocation, size_t offset, size_t bytes) {
    check_unchanged(allocation, offset, bytes, "an earlier operation on it");
    copy_unheld(allocation->data + offset, allocation->base + offset, allocation->readers + offset,
                allocation->writers + offset, bytes);
}

void pinned_hold(Allocation *allocation, size_t offset, size_t bytes, Access access) {
    uint32_t *holders =
        (access == ACCESS_READ ? allocation->readers : allocation->writers) + offset;
    for (size_t i = 0; i < bytes; i++) holders[i]++;
    if (access != ACCESS_READ) memset(allocation->base + offset, POISON, bytes);
}

void pinned_release(Allocation *allocation, size_t offset, size_t bytes, Access access,
                    const char *operation) {
    check_unchanged(allocation, offset, bytes, operation);
    uint32_t *holders =
        (access == ACCESS_READ ? allocation->readers : allocation->writers) + offset;
    for (size_t i = 0; i < bytes; i++) holders[i]--;
    if (access != ACCESS_READ)
        copy_unheld(allocation->base + offset, allocation->data + offset, holders, holders, bytes);
}
