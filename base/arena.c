#include "base/arena.h"

#include "base/error.h"

/* Left unusable after each tensor, so that a small overrun cannot land in its neighbour. */
enum { GUARD_BYTES = 16 };

Arena arena_measuring(void) {
    /* Not NULL, which would mark tensors as absent; past any address that can be mapped. */
    const uintptr_t nowhere = (uintptr_t)1 << 60;
    return (Arena){.base = (char *)nowhere, .capacity = nowhere};
}

Arena arena_over(void *base, size_t capacity, ArenaWatcher *watcher) {
    if (watcher) watcher(base, capacity, false);
    return (Arena){.base = base, .capacity = capacity, .watcher = watcher};
}

Tensor arena_tensor(Arena *arena, DType dtype, int64_t rows, int64_t cols) {
    Tensor tensor = tensor_view(arena->base + arena->used, dtype, rows, cols);
    arena->used += (size_t)round_up((int64_t)tensor_bytes(tensor) + GUARD_BYTES, ARENA_ALIGNMENT);
    if (arena->used > arena->capacity)
        fatal("bug: the memory plan allowed %zu bytes and the step took %zu", arena->capacity,
              arena->used);
    if (arena->used > arena->peak) arena->peak = arena->used;
    if (arena->watcher) arena->watcher(tensor.data, tensor_bytes(tensor), true);
    return tensor;
}

void arena_release(Arena *arena, size_t used) {
    assert(used <= arena->used);
    if (arena->watcher) arena->watcher(arena->base + used, arena->used - used, false);
    arena->used = used;
}
