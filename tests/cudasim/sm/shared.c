/* Each byte has a stamp for its last write and one for its reads: the thread, and its warp's time.
 * A stamp is safely in the past if it is
 *   - below `floor`, which the last barrier of the whole block set;
 *   - the thread's own;
 *   - from the same warp, before __syncwarp (for a read: before any exchange between lanes);
 *   - from another warp, before a named barrier that this warp has since passed (`known`).
 * The first three are tested for a whole access at once; the last only when those fail. */
#include "tests/cudasim/sm/shared.h"

enum {
    SHARED_LIMIT = 228 * 1024,
    THREAD_MASK = BLOCK_THREAD_LIMIT - 1,
    WARP_MASK = THREAD_MASK & ~(LANES - 1),
    MANY_LANES = 1 << 10, /* of a read stamp: others of this warp read too */
    MANY_WARPS = 1 << 11,
    BY_ATOMIC = 1 << 10, /* of a write stamp */
    TICK = 1 << 12,
    NEVER = 0,
};
#define IN_FLIGHT 0xffffffffU

static struct {
    _Alignas(64) uint8_t bytes[SHARED_LIMIT];
    uint32_t writes[SHARED_LIMIT], reads[SHARED_LIMIT];
    uint32_t size, floor;
    bool named_barrier_since_floor;
} shared;

static void restart_clocks(uint32_t floor) {
    shared.floor = floor;
    shared.named_barrier_since_floor = false;
    for (Warp *warp = block.warps; warp < block.warps + block.warp_count; warp++) {
        warp->synced = floor;
        warp->time = floor + TICK;
        warp->has_unsettled_reads = false;
    }
}

void shared_start_block(size_t bytes) {
    shared.size = (uint32_t)bytes;
    memset(shared.writes, NEVER, bytes * sizeof *shared.writes);
    memset(shared.reads, NEVER, bytes * sizeof *shared.reads);
    for (uint32_t i = 0; i < block.warp_count; i++)
        memset(block.warps[i].known, 0, sizeof block.warps[i].known);
    restart_clocks(TICK);
}

static void tick(Warp *warp) {
    warp->time += TICK;
    warp->has_unsettled_reads = false;
    if (warp->time > IN_FLIGHT - 8 * TICK)
        sim_fault("endless loop: one block has synchronised half a million times");
}

void shared_settle_reads(Warp *warp) {
    if (warp->has_unsettled_reads) tick(warp);
}

/* Two ticks, because a matrix read is stamped one tick back, as settled already. */
void shared_sync_warp(Warp *warp) {
    tick(warp);
    warp->synced = warp->time;
    tick(warp);
}

static void learn(uint32_t *known, const uint32_t *other) {
    for (int i = 0; i < WARP_LIMIT; i++) known[i] = other[i] > known[i] ? other[i] : known[i];
}

void shared_arrive(Warp *warp, Barrier *gate) {
    shared_sync_warp(warp);
    warp->known[warp->index] = warp->synced;
    learn(gate->known, warp->known);
}

void shared_pass_barrier(const Barrier *gate) {
    if (gate->waiting != block.live_warps) {
        FOR_EACH_LANE(index, gate->waiting) learn(block.warps[index].known, gate->known);
        shared.named_barrier_since_floor = true;
        return;
    }
    uint32_t floor = 0;
    for (uint32_t i = 0; i < block.warp_count; i++) {
        const Warp *warp = &block.warps[i];
        const uint32_t after = gate->waiting >> i & 1 ? warp->synced : warp->time + TICK;
        if (after > floor) floor = after;
    }
    restart_clocks(floor);
}

typedef struct {
    uint32_t thread, floor, synced, time;
} Viewer;

INLINE bool same_warp(uint32_t stamp, Viewer me) {
    return ((stamp ^ me.thread) & WARP_MASK) == 0;
}

INLINE bool write_is_past(uint32_t stamp, Viewer me) {
    const bool mine = ((stamp & THREAD_MASK) == me.thread) & (stamp != IN_FLIGHT);
    return (stamp < me.floor) | mine | (same_warp(stamp, me) & (stamp < me.synced));
}

INLINE bool reads_are_past(uint32_t stamp, Viewer me) {
    const bool mine = (stamp & (TICK - 1)) == me.thread;
    const bool settled = same_warp(stamp, me) & !(stamp & MANY_WARPS) & (stamp < me.time);
    return (stamp < me.floor) | mine | settled;
}

INLINE uint32_t with_reader(uint32_t old, uint32_t stamp, Viewer me) {
    const uint32_t lanes = (old >= me.time) & ((old & (MANY_LANES | THREAD_MASK)) != me.thread);
    const uint32_t others =
        same_warp(old, me) ? (old & MANY_WARPS) | lanes * MANY_LANES : MANY_WARPS;
    return old < me.floor ? stamp : stamp | others;
}

static bool is_known(const Warp *warp, uint32_t stamp) {
    return stamp < warp->known[(stamp & THREAD_MASK) / LANES];
}

static __attribute__((noreturn)) void report_race(uint32_t offset, const char *access,
                                                  uint32_t stamp) {
    sim_fault("shared memory race at offset %u: no barrier since %s thread %u", offset, access,
              stamp & THREAD_MASK);
}

static void judge_byte(const Warp *warp, Viewer me, uint32_t offset, SharedUse use) {
    const uint32_t write = shared.writes[offset], read = shared.reads[offset];
    if (write == IN_FLIGHT)
        sim_fault("missing cp.async wait: a copy to shared offset %u is still in flight", offset);
    if (write == NEVER && use != SHARED_WRITE && use != SHARED_COPY)
        sim_fault("uninitialised shared memory at offset %u (or its barrier is missing)", offset);
    const bool both_atomic = use == SHARED_ATOMIC && write & BY_ATOMIC;
    if (!write_is_past(write, me) && !is_known(warp, write) && !both_atomic)
        report_race(offset, "a write by", write);
    if (use <= SHARED_MATRIX_READ || reads_are_past(read, me)) return;

    /* Of several warps only the last is recorded, so after a named barrier it speaks for all. */
    const uint32_t last = read & ~(uint32_t)MANY_WARPS;
    if (read & MANY_WARPS && !shared.named_barrier_since_floor)
        report_race(offset, "reads by several warps, the last by", read);
    if (!reads_are_past(last, me) && !is_known(warp, last)) report_race(offset, "a read by", read);
}

INLINE void use_lane(const Warp *warp, Viewer me, uint32_t offset, uint32_t bytes, SharedUse use) {
    uint32_t *restrict writes = shared.writes + offset, *restrict reads = shared.reads + offset;
    const bool changes = use >= SHARED_WRITE, needs_value = !changes || use == SHARED_ATOMIC;
    uint32_t doubtful = 0;
#pragma GCC unroll 1
    for (uint32_t i = 0; i < bytes; i++)
        doubtful |= (uint32_t)!write_is_past(writes[i], me) | (needs_value & (writes[i] == NEVER)) |
                    (changes & !reads_are_past(reads[i], me));
    for (uint32_t i = 0; doubtful && i < bytes; i++) judge_byte(warp, me, offset + i, use);

    const uint32_t stamp = use == SHARED_COPY          ? IN_FLIGHT
                           : use == SHARED_ATOMIC      ? me.time | me.thread | BY_ATOMIC
                           : use == SHARED_MATRIX_READ ? (me.time - TICK) | me.thread
                                                       : me.time | me.thread;
#pragma GCC unroll 1
    for (uint32_t i = 0; i < bytes; i++) {
        if (changes)
            writes[i] = stamp;
        else
            reads[i] = with_reader(reads[i], stamp, me);
    }
}

INLINE void use_lanes(const Warp *warp, const uint32_t *offsets, uint32_t lanes, uint32_t bytes,
                      SharedUse use) {
    Viewer me = {.floor = shared.floor, .synced = warp->synced, .time = warp->time};
    uint32_t last_offset = 0, repeats = 0;
    FOR_EACH_LANE(lane, lanes) {
        const uint32_t offset = offsets[lane];
        /* Once two lanes have read the same bytes, a third changes no verdict. */
        repeats = offset == last_offset ? repeats + 1 : 1;
        last_offset = offset;
        if (use == SHARED_READ && repeats > 2) continue;
        block.lane = lane;
        me.thread = warp->index * LANES + lane;
        if (offset & (bytes - 1))
            sim_fault("misaligned access of %u bytes at shared offset %u", bytes, offset);
        if ((uint64_t)offset + bytes > shared.size)
            sim_fault("out of bounds: %u bytes at shared offset %d, and the block has %u", bytes,
                      (int32_t)offset, shared.size);
        use_lane(warp, me, offset, bytes, use);
    }
}

/* Spelling out the common sizes lets each become a few vector instructions. */
INLINE void use_sized(const Warp *warp, const uint32_t *offsets, uint32_t lanes, uint32_t bytes,
                      SharedUse use) {
    switch (bytes) {
    case 16: use_lanes(warp, offsets, lanes, 16, use); break;
    case 8: use_lanes(warp, offsets, lanes, 8, use); break;
    case 4: use_lanes(warp, offsets, lanes, 4, use); break;
    default: use_lanes(warp, offsets, lanes, bytes, use); break;
    }
}

VECTORISED static void use_any(Warp *warp, const uint32_t *offsets, uint32_t lanes, uint32_t bytes,
                               SharedUse use) {
    switch (use) {
    case SHARED_READ: use_sized(warp, offsets, lanes, bytes, SHARED_READ); break;
    case SHARED_MATRIX_READ: use_lanes(warp, offsets, lanes, 16, SHARED_MATRIX_READ); break;
    case SHARED_WRITE: use_sized(warp, offsets, lanes, bytes, SHARED_WRITE); break;
    case SHARED_ATOMIC: use_lanes(warp, offsets, lanes, bytes, SHARED_ATOMIC); break;
    case SHARED_COPY: use_sized(warp, offsets, lanes, bytes, SHARED_COPY); break;
    }
}

uint8_t *shared_use(Warp *warp, const uint32_t offsets[LANES], uint32_t lanes, uint32_t bytes,
                    SharedUse use) {
    if (use == SHARED_MATRIX_READ) shared_settle_reads(warp);
    use_any(warp, offsets, lanes, bytes, use);
    warp->has_unsettled_reads |= use == SHARED_READ;
    return shared.bytes;
}

void shared_land_copy(const Warp *warp, const PendingCopy *copy) {
    const uint32_t stamp = warp->time | (warp->index * LANES + copy->lane);
    uint32_t *writes = shared.writes + copy->offset;
    for (uint32_t i = 0, bytes = copy->bytes; i < bytes; i++) writes[i] = stamp;
}
