/* What attention's two passes share.
 *
 * Scores are held transposed, a key to a row and a query to a lane, so softmax needs no sums across
 * lanes and K is multiplied as it lies. The lanes of a tile run over a sequence's queries and, for
 * each, over the heads that share one key-value head. That reuses K and V across those heads,
 * narrows the causal diagonal, and fills more lanes when there is a single query. */
#pragma once

#include "kernels/cpu/simd/level.h"
#include "kernels/cpu/simd/product.h"

enum { QUERY_TILE = 64, KEY_TILE = 96, MAX_D = ATTENTION_MAX_HEAD_DIM };
enum { LINES_PER_TILE = LANES / 2 }; /* a rate of prefetching that memory keeps up with */

/* One sequence under one key-value head. */
typedef struct {
    const Attention *op;
    int64_t sequence, kv_head, group; /* `group` query heads share the key-value head */
    Range queries, keys;              /* rows of the tensors */
    int64_t lanes;
    int64_t stride; /* of every buffer whose rows are heads */
    bool pairs;
    Lookahead *ahead;
} Unit;

INLINE int64_t unit_count(const Attention *op) {
    return (op->q_offsets.cols - 1) * op->kv_heads;
}

INLINE int64_t max_query_tiles(const Attention *op) {
    return ceil_div((int64_t)op->max_q_length * (op->heads / op->kv_heads), QUERY_TILE);
}

Unit unit_at(const Attention *op, int64_t index) PER_LEVEL(cpu_unit_at);

/* Some of the unit's rows of k, v, dk or dv. */
INLINE Tensor unit_keys(const Unit *u, Tensor t, Range keys) {
    return (Tensor){tensor_at(t, u->keys.first + keys.first, u->kv_head * u->op->head_dim), t.dtype,
                    range_size(keys), u->op->head_dim, t.stride};
}

typedef struct {
    int64_t count; /* of lanes in use */
    Range seen;    /* the keys that any lane sees */
    Range seen_by_all;
    int32_t row[QUERY_TILE], head[QUERY_TILE];
    int32_t first_key[QUERY_TILE], end_key[QUERY_TILE];
    uint32_t dropout_low[QUERY_TILE], dropout_high[QUERY_TILE]; /* the row keys */
} QueryTile;

/* False if the unit has no such tile. */
bool query_tile_at(QueryTile *tile, const Unit *u, int64_t index) PER_LEVEL(cpu_query_tile_at);

/* A lane's head in q, out, dq or dout. */
INLINE Row lane_row(const Unit *u, const QueryTile *tile, Tensor t, int64_t lane) {
    int64_t size = u->op->head_dim;
    return row_part(row_of(t, tile->row[lane]), tile->head[lane] * size, size);
}

/* All the unit's heads of t, in the rows that a tile touches; nothing if there is no such tile. */
Prefetch prefetch_tile(const Unit *u, Tensor t, int64_t index) PER_LEVEL(cpu_prefetch_tile);

/* A lane's place in lse or delta. */
INLINE float *lane_value(const QueryTile *tile, Tensor t, int64_t lane) {
    return (float *)t.data + tile->head[lane] * t.cols + tile->row[lane];
}

/* Copies the lanes' heads to rows of `buffer`. */
Tensor gather_lanes(void *buffer, const Unit *u, const QueryTile *tile, Tensor t)
    PER_LEVEL(cpu_gather_lanes);

/* The tile of keys that starts at `first`. Tiles end at multiples of KEY_TILE however the work is
 * shared out, so that sums keep their order. */
INLINE Range key_tile_from(int64_t first, int64_t end) {
    return (Range){first, min_i64((first / KEY_TILE + 1) * KEY_TILE, end)};
}

INLINE Pairing pairing_if(const Unit *u, Pairing pairing) {
    return u->pairs ? pairing : PAIR_NONE;
}

/* Room for a tile's operands, where they cannot be multiplied as they lie. */
typedef struct {
    Word keys[KEY_TILE * MAX_D];
    Word scores[KEY_TILE * QUERY_TILE];
} KeyBuffers;

/* scores (keys, lanes) = keys (keys, D) by packed lanes (D, lanes) */
void score_keys(Tensor scores, const Unit *u, Tensor keys, const Word *lanes, KeyBuffers *buffers)
    PER_LEVEL(cpu_score_keys);

/* out (lanes, D) = keep * out + scores (keys, lanes) transposed by keys (keys, D) */
void weigh_keys(Tensor out, const float *keep, const Unit *u, Tensor scores, Tensor keys,
                KeyBuffers *buffers) PER_LEVEL(cpu_weigh_keys);

/* A tile of scores as an operand: itself, or its pairs in `buffer`. */
INLINE const Word *score_words(const Unit *u, Tensor scores, Pairing pairing, Word *buffer) {
    if (!u->pairs) return scores.data;
    scores.cols = pairing == PAIR_ROWS ? round_up(scores.cols, LANES) : scores.cols;
    pack(packed_matrix(buffer, QUERY_TILE), scores, pairing);
    return buffer;
}

INLINE bool needs_mask(const QueryTile *tile, Range keys) {
    return keys.first < tile->seen_by_all.first || keys.end > tile->seen_by_all.end;
}

INLINE Ints lanes_see(const QueryTile *tile, int64_t lane, int64_t key) {
    return ((Ints)vec_load(tile->first_key + lane) <= (int32_t)key) &
           ((Ints)vec_load(tile->end_key + lane) > (int32_t)key);
}

/* 0 where dropout_draw drops the key, and otherwise the factor that makes up for it. */
INLINE Vec dropout_factors(const QueryTile *tile, int64_t lane, int64_t key, float dropout) {
    Bits x = (Bits)vec_load(tile->dropout_low + lane) + (uint32_t)key * 0x9e3779b9U;
    x = (x ^ x >> 16) * 0x7feb352dU + (Bits)vec_load(tile->dropout_high + lane);
    x = (x ^ x >> 15) * 0x846ca68bU;
    Ints kept = (x ^ x >> 16) >= dropout_threshold(dropout);
    return vec_select(kept, vec_splat(1 / (1 - dropout)), (Vec){0});
}
