/* The running block's shared memory, checked for races and for reads of what nobody wrote. */
#pragma once

#include "tests/cudasim/sm/block.h"

typedef enum {
    SHARED_READ,
    SHARED_MATRIX_READ, /* by the warp as a whole, which cannot go on before it is done */
    SHARED_WRITE,
    SHARED_ATOMIC,
    SHARED_COPY, /* starts a cp.async; shared_land_copy ends it */
} SharedUse;

void shared_start_block(size_t bytes);
/* Checks each lane's use of `bytes` (a power of two, up to 16) at its offset. Offsets count from
 * the result. */
uint8_t *shared_use(Warp *warp, const uint32_t offsets[LANES], uint32_t lanes, uint32_t bytes,
                    SharedUse use);
void shared_land_copy(const Warp *warp, const PendingCopy *copy);

/* Lanes have exchanged values, so the reads that made those values are over. */
void shared_settle_reads(Warp *warp);
void shared_sync_warp(Warp *warp);
void shared_arrive(Warp *warp, Barrier *gate);
void shared_pass_barrier(const Barrier *gate);
