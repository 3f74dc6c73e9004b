/* Flash attention, forward. A task takes one tile of lanes through the keys that it sees, keeping a
 * running maximum and sum for each lane. */
#include "kernels/cpu/simd/attention.h"

#include <float.h>

typedef struct {
    float top[QUERY_TILE], total[QUERY_TILE];
    float keep[QUERY_TILE]; /* what a higher top leaves of the sums so far */
    float scores[KEY_TILE * QUERY_TILE];
    KeyBuffers buffers;
    float out[QUERY_TILE * MAX_D];
    Word q_transposed[MAX_D * QUERY_TILE];
    QueryTile tile;
} Scratch;
_Static_assert(sizeof(Scratch) <= CPU_SCRATCH_BYTES, "a thread's scratch is too small");

/* The larger of `top` and the highest score that each lane sees. */
INLINE Vec highest_score(const Scratch *s, Range keys, int64_t lane, float scale, Vec top) {
    const float *scores = s->scores + lane;
    if (needs_mask(&s->tile, keys)) {
        for (int64_t key = keys.first; key < keys.end; key++, scores += QUERY_TILE)
            top = vec_max(vec_select(lanes_see(&s->tile, lane, key), vec_load(scores) * scale,
                                     vec_splat(-FLT_MAX)),
                          top);
        return top;
    }
    /* From both ends, for two chains of maxima. */
    const float *last = scores + (range_size(keys) - 1) * QUERY_TILE;
    Vec other = top;
    for (; scores <= last; scores += QUERY_TILE, last -= QUERY_TILE) {
        top = vec_max(vec_load(scores) * scale, top);
        other = vec_max(vec_load(last) * scale, other);
    }
    return vec_max(top, other);
}

/* Turns one vector of lanes from scores into probabilities that are not yet normalised. */
static void soften(Scratch *s, const Attention *op, Range keys, int64_t lane) {
    float *scores = s->scores + lane, scale = op->scale, dropout = op->dropout;
    Range unmasked = s->tile.seen_by_all;
    Vec old_top = vec_load(s->top + lane), total = {0};
    Vec top = highest_score(s, keys, lane, scale, old_top);
    for (int64_t key = keys.first; key < keys.end; key++, scores += QUERY_TILE) {
        Vec p = vec_exp(vec_load(scores) * scale - top);
        if (key < unmasked.first || key >= unmasked.end)
            p = vec_select(lanes_see(&s->tile, lane, key), p, (Vec){0});
        total += p;
        if (dropout > 0) p *= dropout_factors(&s->tile, lane, key, dropout);
        vec_store(scores, p);
    }
    Vec keep = vec_exp(old_top - top);
    vec_store(s->top + lane, top);
    vec_store(s->keep + lane, keep);
    vec_store(s->total + lane, vec_fma(vec_load(s->total + lane), keep, total));
}

static void attend_to_keys(Scratch *s, const Unit *u, Tensor out, Range keys) {
    const Attention *op = u->op;
    Tensor scores = {s->scores, DTYPE_F32, range_size(keys), out.rows, QUERY_TILE};
    score_keys(scores, u, unit_keys(u, op->k, keys), s->q_transposed, &s->buffers);
    for (int64_t lane = 0; lane < out.rows; lane += LANES) soften(s, op, keys, lane);
    weigh_keys(out, s->keep, u, scores, unit_keys(u, op->v, keys), &s->buffers);
}

/* With a query or two, as in generation, reading K and V is most of the work. */
static void look_ahead_to_keys(const Unit *u, Range keys, int64_t end) {
    *u->ahead = (Lookahead){{prefetch_of(unit_keys(u, u->op->v, keys)),
                             prefetch_of(unit_keys(u, u->op->k, key_tile_from(keys.end, end)))},
                            .lines_per_tile = 6 * LINES_PER_TILE};
}

static void attend(const void *job, int64_t task, void *scratch) {
    const Attention *op = job;
    Scratch *s = scratch;
    QueryTile *tile = &s->tile;
    int64_t tiles = max_query_tiles(op);
    Unit u = unit_at(op, task / tiles);
    /* Late queries see most keys, and go first so that small tasks fill the end. */
    int64_t index = tiles - 1 - task % tiles;
    if (!query_tile_at(tile, &u, index)) return;
    u.ahead = &(Lookahead){{prefetch_tile(&u, op->out, index), prefetch_tile(&u, op->q, index - 1)},
                           LINES_PER_TILE};

    pack_transposed(packed_matrix(s->q_transposed, QUERY_TILE),
                    gather_lanes(s->out, &u, tile, op->q), pairing_if(&u, PAIR_COLUMNS));
    Tensor out = {s->out, DTYPE_F32, tile->count, op->head_dim, u.stride};
    memset(s->out, 0, (size_t)(out.rows * out.stride) * sizeof(float));
    for (int lane = 0; lane < QUERY_TILE; lane++) {
        s->top[lane] = -FLT_MAX; /* finite, so that one top less another is not a NaN */
        s->total[lane] = 0;
    }
    for (int64_t first = tile->seen.first; first < tile->seen.end;) {
        Range keys = key_tile_from(first, tile->seen.end);
        if (u.lanes <= LANES) look_ahead_to_keys(&u, keys, tile->seen.end);
        attend_to_keys(s, &u, out, keys);
        first = keys.end;
    }
    for (int64_t lane = 0; lane < tile->count; lane++) {
        float total = s->total[lane];
        row_scale(lane_row(&u, tile, op->out, lane), row_of(out, lane), total == 0 ? 0 : 1 / total);
        *lane_value(tile, op->lse, lane) = total == 0 ? -INFINITY : s->top[lane] + logf(total);
    }
}

void cpu_attention(Device *dev, const Attention *op) {
    cpu_run(cpu_of(dev), unit_count(op) * max_query_tiles(op), attend, op);
}
