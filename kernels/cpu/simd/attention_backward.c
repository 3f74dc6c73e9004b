/* Flash attention, backward. Each tile of scores is recomputed and feeds dQ, dK and dV, and each
 * gradient row is summed by one task alone.
 *
 * Where there are enough units to go round and their dK and dV fit the scratch, a task does a whole
 * unit: five products a tile. Otherwise some tasks own a span of keys and others a tile of queries,
 * for seven. Both ways add the same tiles in the same order, and give the same bits. */
#include "kernels/cpu/simd/attention.h"

enum { KEY_SUM_FLOATS = 13 << 15, SPAN_KEYS = 2 * KEY_TILE };

/* q or dout, for the two products that it enters. */
typedef struct {
    Word transposed[MAX_D * QUERY_TILE];
    Word rows[QUERY_TILE * MAX_D];
} LaneOperand;

typedef struct {
    float lse[QUERY_TILE], delta[QUERY_TILE];
    float p[KEY_TILE * QUERY_TILE], dscores[KEY_TILE * QUERY_TILE];
    KeyBuffers buffers;
    LaneOperand q, dout;
    float dq[QUERY_TILE * MAX_D];
    float dk[KEY_SUM_FLOATS], dv[KEY_SUM_FLOATS];
    QueryTile tile;
    Lookahead ahead;
} Scratch;
_Static_assert(sizeof(Scratch) <= CPU_SCRATCH_BYTES, "a thread's scratch is too small");

typedef struct {
    const Attention *op;
    const AttentionGrad *grad;
} Job;

typedef struct {
    Unit unit;
    const AttentionGrad *grad;
    Scratch *scratch;
    Range keys;
    bool owns_queries, owns_keys;
} Task;

/* delta = dout . out, for each query and head */
static void find_deltas(const void *context, Range rows) {
    const Job *job = context;
    int64_t size = job->op->head_dim;
    for (int64_t n = rows.first; n < rows.end; n++) {
        Row out = row_of(job->op->out, n), dout = row_of(job->grad->dout, n);
        for (int64_t head = 0; head < job->op->heads; head++)
            ((float *)job->grad->delta.data)[head * job->op->q.rows + n] =
                row_dot(row_part(out, head * size, size), row_part(dout, head * size, size));
    }
}

/* From scores and dP to the probabilities after dropout, and dS = P (dP - delta). */
static void differentiate(Scratch *s, const Attention *op, Range keys, int64_t lane) {
    Vec scale = vec_splat(op->scale), lse = vec_load(s->lse + lane);
    Vec delta = vec_load(s->delta + lane);
    Range unmasked = s->tile.seen_by_all;
    float dropout = op->dropout;
    for (int64_t key = keys.first, at = lane; key < keys.end; key++, at += QUERY_TILE) {
        Vec p = vec_exp(vec_load(s->p + at) * scale - lse), dp = vec_load(s->dscores + at);
        if (key < unmasked.first || key >= unmasked.end)
            p = vec_select(lanes_see(&s->tile, lane, key), p, (Vec){0});
        Vec kept = p;
        if (dropout > 0) {
            Vec factors = dropout_factors(&s->tile, lane, key, dropout);
            kept *= factors;
            dp *= factors;
        }
        vec_store(s->p + at, kept);
        vec_store(s->dscores + at, p * (dp - delta));
    }
}

/* sums (keys, D) += scores (keys, lanes) by the lanes' rows (lanes, D) */
static void add_to_keys(const Task *t, float *sums, Range keys, Tensor scores, const Word *rows) {
    const Unit *u = &t->unit;
    Tensor out = {sums + (keys.first - t->keys.first) * u->stride, DTYPE_F32, scores.rows,
                  u->op->head_dim, u->stride};
    multiply(&(Product){out, .accumulate = true,
                        .a = score_words(u, scores, PAIR_COLUMNS, t->scratch->buffers.scores),
                        .a_stride = QUERY_TILE, .a_step = 1, .b = rows, .b_stride = u->stride,
                        .depth = words_in(scores.cols, u->pairs), .pairs = u->pairs,
                        .ahead = u->ahead});
}

static void visit_keys(const Task *t, Tensor dq, Range keys) {
    const Unit *u = &t->unit;
    Scratch *s = t->scratch;
    Tensor k = unit_keys(u, u->op->k, keys);
    Tensor p = {s->p, DTYPE_F32, k.rows, dq.rows, QUERY_TILE};
    Tensor dscores = {s->dscores, DTYPE_F32, k.rows, dq.rows, QUERY_TILE};
    score_keys(dscores, u, unit_keys(u, u->op->v, keys), s->dout.transposed, &s->buffers);
    score_keys(p, u, k, s->q.transposed, &s->buffers);
    for (int64_t lane = 0; lane < dq.rows; lane += LANES) differentiate(s, u->op, keys, lane);
    if (t->owns_keys) {
        add_to_keys(t, s->dv, keys, p, s->dout.rows);
        add_to_keys(t, s->dk, keys, dscores, s->q.rows);
    }
    if (t->owns_queries) weigh_keys(dq, NULL, u, dscores, k, &s->buffers);
}

static void pack_lanes(LaneOperand *operand, const Task *t, Tensor source) {
    const Unit *u = &t->unit;
    Tensor rows = gather_lanes(t->scratch->dq, u, &t->scratch->tile, source);
    pack_transposed(packed_matrix(operand->transposed, QUERY_TILE), rows,
                    pairing_if(u, PAIR_COLUMNS));
    if (t->owns_keys) pack(packed_matrix(operand->rows, u->stride), rows, pairing_if(u, PAIR_ROWS));
}

static void visit_queries(const Task *t, int64_t index) {
    const Unit *u = &t->unit;
    Scratch *s = t->scratch;
    QueryTile *tile = &s->tile;
    if (!query_tile_at(tile, u, index)) return;
    Range seen = {max_i64(tile->seen.first, t->keys.first), min_i64(tile->seen.end, t->keys.end)};
    if (range_size(seen) <= 0 && !t->owns_queries) return;

    s->ahead = (Lookahead){{prefetch_tile(u, u->op->q, index + 1),
                            prefetch_tile(u, t->grad->dout, index + 1),
                            t->owns_queries ? prefetch_tile(u, t->grad->dq, index) : (Prefetch){0}},
                           LINES_PER_TILE};
    pack_lanes(&s->q, t, u->op->q);
    pack_lanes(&s->dout, t, t->grad->dout);
    for (int64_t lane = 0; lane < QUERY_TILE; lane++) {
        s->lse[lane] = lane < tile->count ? *lane_value(tile, u->op->lse, lane) : 0;
        s->delta[lane] = lane < tile->count ? *lane_value(tile, t->grad->delta, lane) : 0;
    }
    Tensor dq = {s->dq, DTYPE_F32, tile->count, u->op->head_dim, u->stride};
    memset(s->dq, 0, (size_t)(dq.rows * dq.stride) * sizeof(float));
    for (int64_t first = seen.first; first < seen.end;) {
        Range keys = key_tile_from(first, seen.end);
        visit_keys(t, dq, keys);
        first = keys.end;
    }
    for (int64_t lane = 0; t->owns_queries && lane < tile->count; lane++)
        row_scale(lane_row(u, tile, t->grad->dq, lane), row_of(dq, lane), u->op->scale);
}

static void sum_keys(const Task *t) {
    const Unit *u = &t->unit;
    Scratch *s = t->scratch;
    Tensor dk = unit_keys(u, t->grad->dk, t->keys), dv = unit_keys(u, t->grad->dv, t->keys);
    memset(s->dk, 0, (size_t)(dk.rows * u->stride) * sizeof(float));
    memset(s->dv, 0, (size_t)(dv.rows * u->stride) * sizeof(float));
    for (int64_t index = 0; index * QUERY_TILE < u->lanes; index++) visit_queries(t, index);
    for (int64_t j = 0; j < dk.rows; j++) {
        row_scale(row_of(dk, j), row_of_floats(s->dk + j * u->stride, dk.cols), u->op->scale);
        row_scale(row_of(dv, j), row_of_floats(s->dv + j * u->stride, dv.cols), 1);
    }
}

static Task task_of(const Job *job, int64_t unit, void *scratch) {
    Task t = {unit_at(job->op, unit), job->grad, .scratch = scratch};
    t.keys = (Range){0, range_size(t.unit.keys)};
    t.unit.ahead = &t.scratch->ahead;
    return t;
}

static void whole_unit(const void *job, int64_t unit, void *scratch) {
    Task t = task_of(job, unit, scratch);
    t.owns_queries = t.owns_keys = true;
    sum_keys(&t);
}

static int64_t max_spans(const Attention *op) {
    return ceil_div(op->max_k_length, SPAN_KEYS);
}

/* The longest tasks come first: early spans of keys, and then late tiles of queries. */
static void part_of_unit(const void *context, int64_t task, void *scratch) {
    const Job *job = context;
    int64_t units = unit_count(job->op), part = task / units, spans = max_spans(job->op);
    Task t = task_of(job, task % units, scratch);
    t.owns_keys = part < spans;
    t.owns_queries = !t.owns_keys;
    if (t.owns_queries) {
        visit_queries(&t, max_query_tiles(job->op) - 1 - (part - spans));
    } else if (part * SPAN_KEYS < t.keys.end) {
        t.keys = (Range){part * SPAN_KEYS, min_i64((part + 1) * SPAN_KEYS, t.keys.end)};
        sum_keys(&t);
    }
}

/* Plays out the threads' claiming of whole units, roughly, against the cost of splitting them. */
static bool prefers_whole_units(const Attention *op, int threads) {
    int64_t total = 0, largest = 0;
    for (int64_t index = 0; index < unit_count(op); index += op->kv_heads) {
        Unit u = unit_at(op, index);
        if (range_size(u.keys) * u.stride > KEY_SUM_FLOATS) return false;
        int64_t work = range_size(u.queries) * range_size(u.keys);
        total += work * op->kv_heads;
        largest = max_i64(largest, work);
    }
    int64_t busiest = largest ? min_i64(total, round_up(ceil_div(total, threads), largest)) : 0;
    return 5 * busiest * threads <= 7 * total;
}

void cpu_attention_backward(Device *dev, const Attention *op, const AttentionGrad *grad) {
    Cpu *cpu = cpu_of(dev);
    Job job = {op, grad};
    cpu_for(cpu, op->q.rows, op->q.cols, find_deltas, &job);
    if (prefers_whole_units(op, cpu->threads))
        cpu_run(cpu, unit_count(op), whole_unit, &job);
    else
        cpu_run(cpu, unit_count(op) * (max_spans(op) + max_query_tiles(op)), part_of_unit, &job);
}
