/* A stack of tensors in one allocation, on any device.
 *
 * A measuring arena hands out addresses with no storage behind them. Running the real layout code
 * over one gives the exact size that the real arena needs. */
#pragma once

#include "base/tensor.h"

C_LINKAGE_BEGIN

enum { ARENA_ALIGNMENT = 256 };

/* Tells a memory checker (ASan, the simulator) which bytes of an arena belong to a tensor, or one
 * allocation would hide every overrun. */
typedef void ArenaWatcher(void *start, size_t bytes, bool usable);

typedef struct {
    char *base;
    size_t capacity, used, peak;
    ArenaWatcher *watcher; /* may be NULL */
} Arena;

Arena arena_measuring(void);
Arena arena_over(void *base, size_t capacity, ArenaWatcher *watcher);
Tensor arena_tensor(Arena *arena, DType dtype, int64_t rows, int64_t cols);
/* Frees all that was taken since `used` had this value. */
void arena_release(Arena *arena, size_t used);

C_LINKAGE_END
