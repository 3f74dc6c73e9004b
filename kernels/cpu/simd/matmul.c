/* Matrix products. The output is cut into one region a task, so threads neither wait for each other
 * nor share a buffer. A task walks its region in blocks:
 *
 *   block   a slice of B, packed once into panels that stay in the core's L2 cache
 *   strip   a few rows of A, read in place if they already are words, else packed just in time
 *   tile    six rows of the strip by one panel, in registers
 *
 * While it multiplies, a tile prefetches its own output and then a share of the next strip or
 * block, so memory is read behind the arithmetic. Slices of depth depend on K alone and are summed
 * in order, which makes the result independent of the threads and of the cache's size. */
#include "kernels/cpu/simd/level.h"
#include "kernels/cpu/simd/matmul_tile.h"

enum {
    FEW_ROWS = 4,
    MAX_DEPTH = 576, /* words in a slice */
    MAX_STRIP_ROWS = 64,
    STRIP_STRIDE = MAX_DEPTH + 16,
    BLOCK_WORDS = 1 << 18,
    PARTIAL_FLOATS = 1 << 19,
    LAST_ROWS = 192, /* of a block: enough tiles to prefetch the next one */
    MIN_TASK_PRODUCTS = 1 << 18,
};

typedef struct {
    Word block[BLOCK_WORDS];
    Word strip[MAX_STRIP_ROWS * STRIP_STRIDE];
    float partial[PARTIAL_FLOATS]; /* sums between slices, so that bf16 is rounded once */
} Scratch;
_Static_assert(sizeof(Scratch) <= CPU_SCRATCH_BYTES, "a thread's scratch is too small");

/* ---- Blocks ---- */

typedef struct {
    const Matmul *op;
    bool pairs;
    int64_t tile_rows, strip_rows;          /* a strip is whole tiles, and a multiple of LANES */
    int64_t slices, block_cols, block_rows; /* the limits of a block */
    int64_t row_parts, col_parts;           /* the grid of regions */
} Plan;

typedef struct {
    Range rows, cols, depth;
} Block;

static Tensor cut(Tensor t, Range rows, Range cols) {
    return window(t, rows.first, cols.first, range_size(rows), range_size(cols));
}

static Tensor a_of(const Matmul *op, Range rows, Range depth) {
    return op->layout == MATMUL_TN ? cut(op->a, depth, rows) : cut(op->a, rows, depth);
}

static Tensor b_of(const Matmul *op, const Block *block) {
    return op->layout == MATMUL_NT ? cut(op->b, block->cols, block->depth)
                                   : cut(op->b, block->depth, block->cols);
}

static Range strip_at(const Plan *plan, const Block *block, int64_t row) {
    return (Range){row, min_i64(row + plan->strip_rows, block->rows.end)};
}

INLINE bool uses_amx(const Plan *plan) {
    return HAS_AMX && plan->pairs;
}

static Packed pack_block(const Plan *plan, const Block *block, Scratch *scratch) {
    int64_t depth = words_in(range_size(block->depth), plan->pairs), room = round_up(depth, LANES);
    Packed packed = {scratch->block, TILE_COLS, room * TILE_COLS};
    if (plan->op->layout == MATMUL_NT) {
        pack_transposed(packed, b_of(plan->op, block), plan->pairs ? PAIR_COLUMNS : PAIR_NONE);
        return packed;
    }
    pack(packed, b_of(plan->op, block), plan->pairs ? PAIR_ROWS : PAIR_NONE);
    for (int64_t col = 0; uses_amx(plan) && col < range_size(block->cols); col += TILE_COLS)
        memset(packed_at(packed, depth, col), 0, (size_t)(room - depth) * TILE_COLS * sizeof(Word));
    return packed;
}

static Packed pack_strip(const Plan *plan, Tensor a, Scratch *scratch) {
    bool ragged = uses_amx(plan) && (a.rows % AMX_ROWS != 0 || a.cols / 2 % AMX_DEPTH != 0);
    if (plan->op->layout != MATMUL_TN && rows_are_words(a) && !ragged) return packed_in_place(a);
    Packed packed = packed_matrix(scratch->strip, STRIP_STRIDE);
    if (plan->op->layout == MATMUL_TN)
        pack_transposed(packed, a, plan->pairs ? PAIR_ROWS : PAIR_NONE);
    else
        pack(packed, a, plan->pairs ? PAIR_COLUMNS : PAIR_NONE);
    return packed;
}

static Output output_of(const Matmul *op, const Block *block, Scratch *scratch) {
    Tensor out = cut(op->out, block->rows, block->cols), partial = out;
    if (out.dtype != DTYPE_F32)
        partial = (Tensor){scratch->partial, DTYPE_F32, out.rows, out.cols,
                           round_up(out.cols, TILE_COLS)};
    Output output = {.to = block->depth.end == matmul_depth(op) ? out : partial, .from = partial};
    if (block->depth.first == 0) {
        output.from = cut(op->addend, block->rows, block->cols);
        output.bias = cut(op->bias, (Range){0, 1}, block->cols);
    }
    return output;
}

static void multiply_strip(const Plan *plan, TileJob job, Packed a, Packed b, Range rows) {
    int64_t cols = job.output->to.cols;
    job.a_stride = a.stride;
    for (job.row = rows.first; job.row < rows.end; job.row += plan->tile_rows) {
        job.rows = min_i64(plan->tile_rows, rows.end - job.row);
        job.a = packed_at(a, job.row - rows.first, 0);
        for (job.col = 0; job.col < cols; job.col += TILE_COLS) {
            job.cols = min_i64(TILE_COLS, cols - job.col);
            job.b = packed_at(b, 0, job.col);
            if (uses_amx(plan))
                amx_multiply_tile(&job);
            else
                multiply_tile(&job);
        }
    }
}

/* `next` is the block that follows, or NULL. */
static void multiply_block(const Plan *plan, const Block *block, const Block *next,
                           Scratch *scratch) {
    const Matmul *op = plan->op;
    Packed b = pack_block(plan, block, scratch);
    Output output = output_of(op, block, scratch);
    Prefetch next_a, next_b = next ? prefetch_of(b_of(op, next)) : (Prefetch){0}, idle = {0};
    TileJob job = {&output, .depth = words_in(range_size(block->depth), plan->pairs),
                   .pairs = plan->pairs, .next_a = &next_a};

    int64_t top = block->rows.first, end = block->rows.end;
    for (int64_t first = top; first < end; first += plan->strip_rows) {
        Range strip = strip_at(plan, block, first);
        if (strip.end < end)
            next_a = prefetch_of(a_of(op, strip_at(plan, block, strip.end), block->depth));
        else
            next_a =
                next ? prefetch_of(a_of(op, strip_at(plan, next, next->rows.first), next->depth))
                     : idle;
        /* Any earlier, the next block would only crowd this one out of the cache. */
        job.next_b = end - first <= LAST_ROWS ? &next_b : &idle;
        Packed a = pack_strip(plan, a_of(op, strip, block->depth), scratch);
        multiply_strip(plan, job, a, b, (Range){first - top, strip.end - top});
    }
}

/* ---- Regions ---- */

typedef struct {
    Range rows, cols;
    int64_t row_blocks, col_blocks;
} Region;

static Range part_of(Range whole, int64_t unit, int64_t parts, int64_t part) {
    Range range = range_part(range_size(whole), unit, parts, part);
    return (Range){whole.first + range.first, whole.first + range.end};
}

static Block block_at(const Plan *plan, const Region *region, int64_t index) {
    int64_t slice = index % plan->slices, place = index / plan->slices;
    return (Block){
        part_of(region->rows, plan->tile_rows, region->row_blocks, place / region->col_blocks),
        part_of(region->cols, TILE_COLS, region->col_blocks, place % region->col_blocks),
        range_part(matmul_depth(plan->op), 32, plan->slices, slice)};
}

static void multiply_region(const void *job, int64_t task, void *scratch) {
    const Plan *plan = job;
    Tensor out = plan->op->out;
    Region region = {
        .rows = range_part(out.rows, plan->tile_rows, plan->row_parts, task % plan->row_parts),
        .cols = range_part(out.cols, TILE_COLS, plan->col_parts, task / plan->row_parts)};
    region.row_blocks = ceil_div(range_size(region.rows), plan->block_rows);
    region.col_blocks = ceil_div(range_size(region.cols), plan->block_cols);
    int64_t blocks = region.row_blocks * region.col_blocks * plan->slices;
    if (uses_amx(plan)) amx_begin();
    for (int64_t i = 0; i < blocks; i++) {
        Block block = block_at(plan, &region, i), next = block_at(plan, &region, i + 1);
        multiply_block(plan, &block, i + 1 < blocks ? &next : NULL, scratch);
    }
    if (uses_amx(plan)) amx_end();
}

static void plan_blocks(Plan *plan, int64_t l2_bytes) {
    const Matmul *op = plan->op;
    int64_t depth = words_in(matmul_depth(op), plan->pairs);
    /* Transposing a strip is dear, and a shallower block is wider and uses it for longer. */
    bool shallow = op->layout == MATMUL_TN && !uses_amx(plan);
    plan->slices = ceil_div(depth, shallow ? MAX_DEPTH / 2 : MAX_DEPTH);
    plan->tile_rows = uses_amx(plan) ? AMX_ROWS : TILE_ROWS;
    plan->strip_rows = uses_amx(plan) ? 2 * AMX_ROWS : 8 * TILE_ROWS;
    int64_t slice = min_i64(round_up(ceil_div(depth, plan->slices), 32), MAX_DEPTH);
    int64_t words = min_i64(l2_bytes * 3 / 5 / (int64_t)sizeof(Word), BLOCK_WORDS);
    plan->block_cols = max_i64(1, words / slice / TILE_COLS) * TILE_COLS;
    plan->block_rows = op->out.rows;
    if (plan->slices > 1 && op->out.dtype != DTYPE_F32)
        plan->block_rows = PARTIAL_FLOATS / plan->block_cols / plan->tile_rows * plan->tile_rows;
}

/* Picks the grid whose largest region costs least. Fetching a column of B costs a task about as
 * much as 32 more rows would, and a row of A as much as 16 more columns. */
static void plan_regions(Plan *plan, int threads) {
    Tensor out = plan->op->out;
    int64_t tiles = ceil_div(out.rows, plan->tile_rows), panels = ceil_div(out.cols, TILE_COLS);
    int64_t products = tensor_count(out) * matmul_depth(plan->op);
    int64_t tasks = max_i64(1, min_i64(threads, products / MIN_TASK_PRODUCTS));
    /* Large outputs can afford more regions, which evens out cores that run at unequal speeds. */
    if (tasks > 1) tasks *= max_i64(1, min_i64(8, tensor_count(out) / tasks / (1 << 19)));
    int64_t best = INT64_MAX;
    for (int64_t col_parts = 1; col_parts <= min_i64(tasks, panels); col_parts++) {
        int64_t row_parts = min_i64(tasks / col_parts, tiles);
        int64_t rows = ceil_div(tiles, row_parts) * plan->tile_rows;
        int64_t cols = ceil_div(panels, col_parts) * TILE_COLS;
        int64_t cost = rows * cols + 32 * cols + 16 * rows * ceil_div(cols, plan->block_cols);
        if (cost >= best) continue;
        best = cost;
        plan->row_parts = row_parts;
        plan->col_parts = col_parts;
    }
}

void cpu_matmul(Device *dev, const Matmul *op) {
    Cpu *cpu = cpu_of(dev);
    if (op->layout == MATMUL_NT && op->out.rows <= FEW_ROWS) {
        cpu_matmul_few_rows(cpu, op);
        return;
    }
    Plan plan = {op, .pairs = uses_pairs(op->a.dtype)};
    plan_blocks(&plan, cpu->l2_bytes);
    plan_regions(&plan, cpu->threads);
    cpu_run(cpu, plan.row_parts * plan.col_parts, multiply_region, &plan);
}
