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
#include "kernels/cpu/simd/tile.h"

enum {
    FEW_ROWS = 4,
    MAX_DEPTH = 576, /* words in a slice */
    STRIP_ROWS = 48, /* a multiple of TILE_ROWS and of LANES */
    STRIP_STRIDE = MAX_DEPTH + 16,
    BLOCK_WORDS = 1 << 18,
    PARTIAL_FLOATS = 1 << 19,
    STEPS_PER_PREFETCH = 4,
    MIN_TASK_PRODUCTS = 1 << 18,
};

typedef struct {
    Word block[BLOCK_WORDS];
    Word strip[STRIP_ROWS * STRIP_STRIDE];
    float partial[PARTIAL_FLOATS]; /* sums between slices, so that bf16 is rounded once */
} Scratch;
_Static_assert(sizeof(Scratch) <= CPU_SCRATCH_BYTES, "a thread's scratch is too small");

/* ---- Prefetching ---- */

/* Visits a tensor's cache lines. Addresses are integers because they run past the tensor. */
typedef struct {
    uintptr_t row, offset, row_bytes, stride;
    int64_t lines; /* left to visit */
} Prefetch;

INLINE Prefetch prefetch_of(Tensor t) {
    uintptr_t size = dtype_size(t.dtype), skew = (uintptr_t)t.data % CACHE_LINE;
    int64_t lines = ceil_div((int64_t)(skew + (uintptr_t)t.cols * size), CACHE_LINE);
    return (Prefetch){(uintptr_t)t.data, 0, (uintptr_t)lines * CACHE_LINE,
                      (uintptr_t)t.stride * size, t.rows * lines};
}

INLINE void prefetch_line(Prefetch *p) {
    __builtin_prefetch((const void *)(p->row + p->offset), 0, 2);
    p->offset += CACHE_LINE;
    uintptr_t wraps = -(uintptr_t)(p->offset == p->row_bytes); /* a branch would mispredict */
    p->row += p->stride & wraps;
    p->offset &= ~wraps;
}

/* ---- Tiles ---- */

/* to = the product + bias + from, where the last two may be absent */
typedef struct {
    Tensor to, from, bias;
} Output;

typedef struct {
    const Output *output;
    int64_t row, col, rows, cols; /* within the output */
    const Word *a, *b;
    int64_t a_stride, depth;
    Prefetch *ahead;
} TileJob;

INLINE Tensor window(Tensor t, int64_t row, int64_t col, int64_t rows, int64_t cols) {
    return (Tensor){t.data ? tensor_at(t, row, col) : NULL, t.dtype, rows, cols, t.stride};
}

/* Takes as many of `depth` steps as the prefetches last for, and returns how many remain. */
INLINE int64_t multiply_prefetching(Tile *tile, TileShape shape, int64_t depth, Prefetch *ahead) {
    Prefetch p = *ahead;
    int64_t lines = min_i64(p.lines, depth / STEPS_PER_PREFETCH);
    for (int64_t i = 0; i < lines; i++) {
        prefetch_line(&p);
        UNROLL for (int k = 0; k < STEPS_PER_PREFETCH; k++) tile_step(tile, shape, 1, TILE_COLS);
    }
    p.lines -= lines;
    *ahead = p;
    return depth - lines * STEPS_PER_PREFETCH;
}

INLINE void add_rows(Tile *tile, TileShape shape, Tensor t, DType dtype) {
    t.dtype = dtype;
    UNROLL for (int r = 0; r < shape.rows; r++) {
        UNROLL for (int64_t v = 0; v < shape.vectors; v++) {
            const void *at = tensor_at(t, r, v * LANES);
            tile->sums[r][v] += dtype == DTYPE_BF16 ? bf16_load(at) : vec_load(at);
        }
    }
}

INLINE void store_rows(const Tile *tile, TileShape shape, Tensor t, DType dtype) {
    t.dtype = dtype;
    UNROLL for (int r = 0; r < shape.rows; r++) {
        UNROLL for (int64_t v = 0; v < shape.vectors; v++) {
            void *at = tensor_at(t, r, v * LANES);
            dtype == DTYPE_BF16 ? bf16_store(at, tile->sums[r][v])
                                : vec_store(at, tile->sums[r][v]);
        }
    }
}

/* For edges and biases. */
static __attribute__((noinline)) void finish_any_tile(const TileJob *job, const float *sums) {
    const Output *o = job->output;
    Tensor to = window(o->to, job->row, job->col, job->rows, job->cols);
    Tensor from = window(o->from, job->row, job->col, job->rows, job->cols);
    Tensor bias = window(o->bias, 0, job->col, 1, job->cols);
    for (int64_t r = 0; r < to.rows; r++) {
        for (int64_t c = 0; c < to.cols; c += LANES) {
            Vec sum = vec_load(sums + r * TILE_COLS + c);
            if (bias.data) sum += row_load(row_of(bias, 0), c);
            if (from.data) sum += row_load(row_of(from, r), c);
            row_store(row_of(to, r), c, sum);
        }
    }
}

INLINE void finish_tile(const TileJob *job, Tile *tile, TileShape shape) {
    const Output *o = job->output;
    bool largest = shape.rows == TILE_ROWS && shape.vectors == TILE_VECTORS;
    if (!largest || job->rows < TILE_ROWS || job->cols < TILE_COLS || o->bias.data) {
        float sums[TILE_ROWS * TILE_COLS] __attribute__((aligned(CACHE_LINE)));
        store_rows(tile, shape, tensor_view(sums, DTYPE_F32, TILE_ROWS, TILE_COLS), DTYPE_F32);
        finish_any_tile(job, sums);
        return;
    }
    Tensor from = window(o->from, job->row, job->col, TILE_ROWS, TILE_COLS);
    if (from.data && from.dtype == DTYPE_F32)
        add_rows(tile, shape, from, DTYPE_F32);
    else if (from.data)
        add_rows(tile, shape, from, DTYPE_BF16);
    Tensor to = window(o->to, job->row, job->col, TILE_ROWS, TILE_COLS);
    if (to.dtype == DTYPE_F32)
        store_rows(tile, shape, to, DTYPE_F32);
    else
        store_rows(tile, shape, to, DTYPE_BF16);
}

INLINE void multiply_tile(const TileJob *job, TileShape shape) {
    const Output *o = job->output;
    Prefetch to = prefetch_of(window(o->to, job->row, job->col, job->rows, job->cols));
    Prefetch from = {0};
    if (o->from.data && o->from.data != o->to.data)
        from = prefetch_of(window(o->from, job->row, job->col, job->rows, job->cols));
    Prefetch *queue[] = {&from, &to, job->ahead};

    Tile tile;
    tile_start(&tile, shape, job->a, job->a_stride, job->rows, job->b);
    int64_t depth = job->depth;
    _Pragma("GCC unroll 1") for (size_t i = 0; i < COUNT_OF(queue); i++) {
        depth = multiply_prefetching(&tile, shape, depth, queue[i]);
    }
    for (; depth > 0; depth--) tile_step(&tile, shape, 1, TILE_COLS);
    finish_tile(job, &tile, shape);
}

TILE_KERNELS(tile_kernels, TileJob, multiply_tile);

/* ---- Blocks ---- */

typedef struct {
    const Matmul *op;
    bool pairs;
    bool a_in_place;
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

static Range strip_at(const Block *block, int64_t row) {
    return (Range){row, min_i64(row + STRIP_ROWS, block->rows.end)};
}

static Packed pack_block(const Plan *plan, const Block *block, Scratch *scratch) {
    int64_t depth = round_up(words_in(range_size(block->depth), plan->pairs), LANES);
    Packed packed = {scratch->block, TILE_COLS, depth * TILE_COLS};
    if (plan->op->layout == MATMUL_NT)
        pack_transposed(packed, b_of(plan->op, block), plan->pairs ? PAIR_COLUMNS : PAIR_NONE);
    else
        pack(packed, b_of(plan->op, block), plan->pairs ? PAIR_ROWS : PAIR_NONE);
    return packed;
}

static Packed pack_strip(const Plan *plan, Tensor a, Scratch *scratch) {
    if (plan->a_in_place) return packed_matrix(a.data, plan->pairs ? a.stride / 2 : a.stride);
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

/* `next` is the block that follows, or NULL. */
static void multiply_block(const Plan *plan, const Block *block, const Block *next,
                           Scratch *scratch) {
    const Matmul *op = plan->op;
    Packed b = pack_block(plan, block, scratch);
    Output output = output_of(op, block, scratch);
    TileJob job = {&output, .depth = words_in(range_size(block->depth), plan->pairs)};
    Prefetch next_b = next ? prefetch_of(b_of(op, next)) : (Prefetch){0}, idle = {0};

    for (int64_t first = block->rows.first; first < block->rows.end; first += STRIP_ROWS) {
        Range strip = strip_at(block, first);
        Packed a = pack_strip(plan, a_of(op, strip, block->depth), scratch);
        Prefetch next_a = {0};
        if (strip.end < block->rows.end)
            next_a = prefetch_of(a_of(op, strip_at(block, strip.end), block->depth));
        else if (next)
            next_a = prefetch_of(a_of(op, strip_at(next, next->rows.first), next->depth));
        /* Any earlier, the next block would only crowd this one out of the cache. */
        bool ends_soon = block->rows.end - first <= 4 * STRIP_ROWS;

        job.a_stride = a.stride;
        for (int64_t row = first; row < strip.end; row += TILE_ROWS) {
            job.row = row - block->rows.first;
            job.rows = min_i64(TILE_ROWS, strip.end - row);
            job.a = packed_at(a, row - first, 0);
            for (job.col = 0; job.col < output.to.cols; job.col += TILE_COLS) {
                job.cols = min_i64(TILE_COLS, output.to.cols - job.col);
                job.b = packed_at(b, 0, job.col);
                job.ahead = next_a.lines ? &next_a : ends_soon ? &next_b : &idle;
                TILE_KERNEL(tile_kernels, plan->pairs, job.rows, job.cols)(&job);
            }
        }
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
    return (Block){part_of(region->rows, TILE_ROWS, region->row_blocks, place / region->col_blocks),
                   part_of(region->cols, TILE_COLS, region->col_blocks, place % region->col_blocks),
                   range_part(matmul_depth(plan->op), 32, plan->slices, slice)};
}

static void multiply_region(const void *job, int64_t task, void *scratch) {
    const Plan *plan = job;
    Tensor out = plan->op->out;
    Region region = {
        .rows = range_part(out.rows, TILE_ROWS, plan->row_parts, task % plan->row_parts),
        .cols = range_part(out.cols, TILE_COLS, plan->col_parts, task / plan->row_parts)};
    region.row_blocks = ceil_div(range_size(region.rows), plan->block_rows);
    region.col_blocks = ceil_div(range_size(region.cols), plan->block_cols);
    int64_t blocks = region.row_blocks * region.col_blocks * plan->slices;
    for (int64_t i = 0; i < blocks; i++) {
        Block block = block_at(plan, &region, i), next = block_at(plan, &region, i + 1);
        multiply_block(plan, &block, i + 1 < blocks ? &next : NULL, scratch);
    }
}

static void plan_blocks(Plan *plan, int64_t l2_bytes) {
    const Matmul *op = plan->op;
    int64_t depth = words_in(matmul_depth(op), plan->pairs);
    plan->slices = ceil_div(depth, MAX_DEPTH);
    int64_t slice = min_i64(round_up(ceil_div(depth, plan->slices), 32), MAX_DEPTH);
    int64_t words = min_i64(l2_bytes / 2 / (int64_t)sizeof(Word), BLOCK_WORDS);
    plan->block_cols = max_i64(1, words / slice / TILE_COLS) * TILE_COLS;
    plan->block_rows = op->out.rows;
    if (plan->slices > 1 && op->out.dtype != DTYPE_F32)
        plan->block_rows = PARTIAL_FLOATS / plan->block_cols / TILE_ROWS * TILE_ROWS;
}

/* Picks the grid whose largest region costs least. Fetching a column of B costs a task about as
 * much as 32 more rows would, and a row of A as much as 16 more columns. */
static void plan_regions(Plan *plan, int threads) {
    Tensor out = plan->op->out;
    int64_t tiles = ceil_div(out.rows, TILE_ROWS), panels = ceil_div(out.cols, TILE_COLS);
    int64_t products = tensor_count(out) * matmul_depth(plan->op);
    int64_t tasks = max_i64(1, min_i64(threads, products / MIN_TASK_PRODUCTS));
    /* Large outputs can afford more regions, which evens out cores that run at unequal speeds. */
    if (tasks > 1) tasks *= max_i64(1, min_i64(8, tensor_count(out) / tasks / (1 << 19)));
    int64_t best = INT64_MAX;
    for (int64_t col_parts = 1; col_parts <= min_i64(tasks, panels); col_parts++) {
        int64_t row_parts = min_i64(tasks / col_parts, tiles);
        int64_t rows = ceil_div(tiles, row_parts) * TILE_ROWS;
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
    bool whole_pairs = plan.pairs && op->a.cols % 2 == 0 && op->a.stride % 2 == 0;
    plan.a_in_place = op->layout != MATMUL_TN && (op->a.dtype == DTYPE_F32 || whole_pairs);
    plan_blocks(&plan, cpu->l2_bytes);
    plan_regions(&plan, cpu->threads);
    cpu_run(cpu, plan.row_parts * plan.col_parts, multiply_region, &plan);
}
