/* Sets up each block of a launch, and gives its warps their turns. */
#include <math.h>
#include <stdio.h>

#include "tests/cudasim/gpu/footprint.h"
#include "tests/cudasim/sm/block.h"
#include "tests/cudasim/sm/shared.h"

enum { DEFAULT_BUDGET = 200000000, LAUNCH_NS = 2500 };

Block block;

static Size3 position_in(Size3 size, uint64_t index) {
    return (Size3){(uint32_t)(index % size.x), (uint32_t)(index / size.x % size.y),
                   (uint32_t)(index / size.x / size.y)};
}

static uint32_t axis_of(Size3 size, int axis) {
    return axis == 0 ? size.x : axis == 1 ? size.y : size.z;
}

static uint64_t volume(Size3 size) {
    return (uint64_t)size.x * size.y * size.z;
}

static void print_place(void) {
    const Size3 thread = position_in(block.launch->block, block.warp->index * LANES + block.lane);
    const char *text = block.instruction->text;
    fprintf(stderr, "  block (%u, %u, %u), thread (%u, %u, %u): %.*s\n", block.index.x,
            block.index.y, block.index.z, thread.x, thread.y, thread.z, (int)strcspn(text, ";\n"),
            text);
    program_print_location(block.launch->program, block.instruction->location);
}

static bool is_block_index(PresetKind kind) {
    return kind >= PRESET_CTAID && kind < PRESET_NCTAID;
}

static uint64_t preset_value(const Preset *preset, const Warp *warp, uint32_t lane) {
    const Launch *launch = block.launch;
    const uint32_t bit = 1U << lane;
    switch (preset->kind) {
    case PRESET_CONSTANT: return preset->value;
    case PRESET_LANEID: return lane;
    case PRESET_WARPID: return warp->index;
    case PRESET_LANEMASK_EQ: return bit;
    case PRESET_LANEMASK_LT: return bit - 1;
    case PRESET_LANEMASK_LE: return bit | (bit - 1);
    case PRESET_LANEMASK_GT: return ~(bit | (bit - 1));
    case PRESET_LANEMASK_GE: return ~(bit - 1);
    case PRESET_DYNAMIC_SHARED_SIZE: return launch->dynamic_shared_bytes;
    case PRESET_DYNAMIC_SHARED_START: return launch->program->dynamic_shared_start;
    default: break;
    }
    const Size3 sizes[] = {position_in(launch->block, warp->index * LANES + lane), launch->block,
                           block.index, launch->grid};
    const int position = (int)preset->kind - PRESET_TID;
    return axis_of(sizes[position / 3], position % 3);
}

static void prepare_warp(Warp *warp, uint32_t index) {
    const Program *program = block.launch->program;
    const size_t register_bytes = program->register_words * sizeof(uint32_t);
    warp->index = index;
    warp->registers = aligned_alloc(64, register_bytes);
    if (!warp->registers) sim_fault("out of host memory");
    memset(warp->registers, POISON, register_bytes);
    warp->local =
        memset(xmalloc(program->local_bytes * LANES), POISON, program->local_bytes * LANES);
    for (size_t i = 0; i < program->presets.count; i++) {
        const Preset *preset = &program->presets.items[i];
        for (uint32_t lane = 0; lane < LANES; lane++) {
            const uint64_t value = preset_value(preset, warp, lane);
            warp->registers[preset->operand + lane] = (uint32_t)value;
            warp->registers[preset->operand + LANES + lane] = (uint32_t)(value >> 32);
        }
    }
}

static void start_warp(Warp *warp) {
    const Program *program = block.launch->program;
    const uint64_t threads = volume(block.launch->block) - (uint64_t)warp->index * LANES;
    warp->alive = threads >= LANES ? ALL_LANES : (1U << threads) - 1;
    warp->paths[0] = (Path){.next = program->code.items, .lanes = warp->alive};
    warp->path_count = 1;
    warp->copies.count = 0;
    for (size_t i = 0; i < program->presets.count; i++) {
        const Preset *preset = &program->presets.items[i];
        if (!is_block_index(preset->kind)) continue;
        const uint32_t value = axis_of(block.index, (int)preset->kind - PRESET_CTAID);
        for (int lane = 0; lane < LANES; lane++) warp->registers[preset->operand + lane] = value;
    }
}

/* A warp runs far ahead of those after it. Blocks take opposite orders, so that each warp is
 * sometimes the early one when two of them race for global memory. */
static void run_block(bool backward) {
    const Launch *launch = block.launch;
    block.instructions = 0;
    block.live_warps = ALL_LANES >> (WARP_LIMIT - block.warp_count);
    memset(block.barriers, 0, sizeof block.barriers);
    for (uint32_t i = 0; i < block.warp_count; i++) start_warp(&block.warps[i]);
    shared_start_block(launch->dynamic_shared_bytes
                           ? launch->program->dynamic_shared_start + launch->dynamic_shared_bytes
                           : launch->program->static_shared_bytes);
    while (block.live_warps) {
        bool ran = false;
        for (uint32_t i = 0; i < block.warp_count; i++) {
            Warp *warp = &block.warps[backward ? block.warp_count - 1 - i : i];
            if (!warp->alive || warp->barrier) continue;
            ran = true;
            warp_run(warp);
            if (warp->alive) continue;
            block.live_warps &= ~(1U << warp->index);
            barriers_release_ready();
        }
        if (ran) continue;
        block.warp = &block.warps[__builtin_ctz(block.live_warps)];
        block.instruction = block.warp->barrier;
        sim_fault("deadlock: every warp of the block waits at a barrier that cannot fill");
    }
}

double grid_run(const Launch *launch) {
    block.launch = launch;
    block.budget = (uint64_t)sim_setting("CUDASIM_BUDGET", DEFAULT_BUDGET);
    block.warp_count = (uint32_t)ceil_div((int64_t)volume(launch->block), LANES);
    for (uint32_t i = 0; i < block.warp_count; i++) prepare_warp(&block.warps[i], i);
    fault_print_place = print_place;

    const uint64_t blocks = volume(launch->grid);
    const uint64_t stride = machine_is_full_size() && blocks > 1 ? blocks - 1 : 1;
    uint64_t total = 0, longest = 0, ran = 0;
    for (uint64_t i = 0; i < blocks; i += stride, ran++) {
        block.index = position_in(launch->grid, i);
        run_block(ran % 2);
        if (!launch->program->has_global_atomics) footprint_end_block();
        total += block.instructions;
        if (block.instructions > longest) longest = block.instructions;
    }

    fault_print_place = NULL;
    footprint_end_kernel();
    for (uint32_t i = 0; i < block.warp_count; i++) {
        free(block.warps[i].registers);
        free(block.warps[i].local);
    }
    /* As if an SM issued one warp instruction a cycle. */
    const Profile *card = machine_profile();
    const double per_sm = (double)total / (double)ran * (double)blocks / card->sms;
    return LAUNCH_NS + fmax((double)longest, per_sm) * 1e6 / card->clock_khz;
}
