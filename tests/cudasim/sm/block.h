/* The thread block that is running. Blocks run one after another; a block's warps take turns. */
#pragma once

#include "tests/cudasim/ptx/program.h"

enum { WARP_LIMIT = BLOCK_THREAD_LIMIT / LANES, BARRIER_LIMIT = 16 };

#define FOR_EACH_LANE(lane, lanes)                                                                 \
    for (uint32_t left = (lanes), lane; left && ((lane) = (uint32_t)__builtin_ctz(left), true);    \
         left &= left - 1)

typedef struct {
    uint32_t x, y, z;
} Size3;

typedef struct {
    const Program *program;
    Size3 grid, block;
    size_t dynamic_shared_bytes;
    uint8_t *parameters;
} Launch;

/* Lanes that are at the same instruction. */
typedef struct {
    const Instruction *next;
    uint32_t lanes;
    bool parked; /* until the other lanes of a collective arrive */
} Path;

typedef struct {
    uint32_t offset, bytes, lane, group;
} PendingCopy;

struct Warp {
    uint32_t *registers;
    uint8_t *local;
    uint32_t index, alive;
    Path paths[LANES];
    int path_count;
    const Instruction *barrier; /* the one it waits at, or NULL */

    VECTOR(PendingCopy) copies;
    uint32_t committed_groups[LANES];

    /* See shared.c. */
    uint32_t time, synced, known[WARP_LIMIT];
    bool has_unsettled_reads;
};

typedef struct {
    uint32_t waiting, arrived; /* sets of warps */
    uint32_t threads;          /* expected, or 0 for all that live */
    uint32_t voters, yes_votes;
    uint32_t known[WARP_LIMIT];
} Barrier;

typedef struct {
    const Launch *launch;
    Size3 index;
    Warp warps[WARP_LIMIT];
    uint32_t warp_count, live_warps; /* a number, and a set */
    Barrier barriers[BARRIER_LIMIT];
    uint64_t instructions, budget;

    /* Where a fault would be. */
    const Warp *warp;
    const Instruction *instruction;
    uint32_t lane;
} Block;

extern Block block;

/* Runs every block, or in full-size mode the first and last. Returns simulated nanoseconds. */
double grid_run(const Launch *launch);
/* Runs until the warp ends, waits at a barrier, or has had its turn. */
void warp_run(Warp *warp);
/* A warp that ends no longer holds up a barrier. */
void barriers_release_ready(void);

/* access.c: checks one lane's access to a generic address. */
uint8_t *generic_bytes(Warp *warp, uint32_t lane, uint64_t address, size_t bytes, Access access);

INLINE uint32_t *plane_of(const Warp *warp, const Instruction *in, int operand) {
    return warp->registers + in->operand[operand];
}

INLINE uint64_t lane_value(const Warp *warp, const Instruction *in, int operand, uint32_t lane) {
    const uint32_t *plane = plane_of(warp, in, operand);
    return in->wide >> operand & 1 ? (uint64_t)plane[LANES + lane] << 32 | plane[lane]
                                   : plane[lane];
}

INLINE void set_lane(Warp *warp, const Instruction *in, int operand, uint32_t lane,
                     uint64_t value) {
    uint32_t *plane = plane_of(warp, in, operand);
    plane[lane] = (uint32_t)value;
    if (in->wide >> operand & 1) plane[LANES + lane] = (uint32_t)(value >> 32);
}

INLINE uint32_t true_lanes(const uint32_t *predicate) {
    uint32_t lanes = 0;
    for (uint32_t lane = 0; lane < LANES; lane++) lanes |= (predicate[lane] & 1) << lane;
    return lanes;
}

INLINE void copy_lanes(uint32_t *restrict to, const uint32_t *restrict from, uint32_t lanes) {
    for (uint32_t lane = 0; lane < LANES; lane++) {
        const uint32_t chosen = -(lanes >> lane & 1);
        to[lane] = (from[lane] & chosen) | (to[lane] & ~chosen);
    }
}
