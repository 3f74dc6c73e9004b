/* Flash attention, forward. A task takes one tile of lanes through the keys that it sees, keeping a
 * running maximum and sum for each lane. */
#include "kernels/cpu/simd/attention.h"

#include <float.h>

typedef struct {
    float top[QUERY_TILE], total[QUERY_TILE];
    float keep[QUERY_TILE]; /* what a higher top leaves of the sums so far */
    float scores[KEY_TILE * QUERY_TILE];
    Word pairs[KEY_TILE / 2 * QUERY_TILE];
    float out[QUERY_TILE * MAX_D];
    Word q_transposed[MAX_D * QUERY_TILE];
    Word keys[KEY_TILE * MAX_D]; /* K, and then V */
    QueryTile tile;
} Scratch;
_Static_assert(sizeof(Scratch) <= CPU_SCRATCH_BYTES, "a thread's scratch is too small");

/* Turns one vector of lanes from scores into probabilities that are not yet normalised. */
static void soften(Scratch *s, const Attention *op, Range keys, int64_t lane) {
    float *scores = s->scores + lane, scale = op->scale, dropout = op->dropout;
    bool masks = needs_mask(&s->tile, keys);
    Vec old_top = vec_load(s->top + lane), top = old_top, total = {0};
    for (int64_t j = 0; j < range_size(keys); j++) {
        Vec score = vec_load(scores + j * QUERY_TILE) * scale;
        if (masks)
            score =
                vec_select(lanes_see(&s->tile, lane, keys.first + j), score, vec_splat(-INFINITY));
        vec_store(scores + j * QUERY_TILE, score);
        top = vec_max(score, top);
    }
    for (int64_t j = 0; j < range_size(keys); j++) {
        Vec p = vec_exp(vec_load(scores + j * QUERY_TILE) - top);
        total += p;
        if (dropout > 0) p *= dropout_factors(&s->tile, lane, keys.first + j, dropout);
        vec_store(scores + j * QUERY_TILE, p);
    }
    Vec keep = vec_exp(old_top - top);
    vec_store(s->top + lane, top);
    vec_store(s->keep + lane, keep);
    vec_store(s->total + lane, vec_fma(vec_load(s->total + lane), keep, total));
}

static void attend_to_keys(Scratch *s, const Unit *u, Tensor out, Range keys) {
    const Attention *op = u->op;
    Tensor scores = {s->scores, DTYPE_F32, range_size(keys), out.rows, QUERY_TILE};
    score_keys(scores, u, unit_keys(u, op->k, keys), s->keys, s->q_transposed);
    for (int64_t lane = 0; lane < out.rows; lane += LANES) soften(s, op, keys, lane);
    pack(packed_matrix(s->keys, u->stride), unit_keys(u, op->v, keys), pairing_if(u, PAIR_ROWS));
    multiply(&(Product){out, s->keep, .a = score_words(u, scores, PAIR_ROWS, s->pairs),
                        .a_stride = 1, .a_step = QUERY_TILE, .b = s->keys, .b_stride = u->stride,
                        .depth = words_in(scores.rows, u->pairs), .pairs = u->pairs});
}

static void attend(const void *job, int64_t task, void *scratch) {
    const Attention *op = job;
    Scratch *s = scratch;
    QueryTile *tile = &s->tile;
    int64_t tiles = max_query_tiles(op);
    Unit u = unit_at(op, task / tiles);
    /* Late queries see most keys, and go first so that small tasks fill the end. */
    if (!query_tile_at(tile, &u, tiles - 1 - task % tiles)) return;

    pack_transposed(packed_matrix(s->q_transposed, QUERY_TILE),
                    gather_lanes(s->out, &u, tile, op->q), pairing_if(&u, PAIR_COLUMNS));
    Tensor out = {s->out, DTYPE_F32, tile->count, op->head_dim, u.stride};
    memset(s->out, 0, (size_t)(out.rows * out.stride) * sizeof(float));
    for (int lane = 0; lane < QUERY_TILE; lane++) {
        s->top[lane] = -FLT_MAX; /* finite, so that a masked score less the top is not a NaN */
        s->total[lane] = 0;
    }
    for (int64_t first = tile->seen.first; first < tile->seen.end;) {
        Range keys = key_tile_from(first, tile->seen.end);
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
