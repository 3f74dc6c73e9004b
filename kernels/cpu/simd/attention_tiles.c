/* Cuts attention into units and tiles, and finds which keys each lane sees. */
#include "kernels/cpu/simd/attention.h"

Unit unit_at(const Attention *op, int64_t index) {
    const int32_t *q_offsets = op->q_offsets.data, *k_offsets = op->k_offsets.data;
    int64_t sequence = index / op->kv_heads;
    Unit u = {
        .op = op,
        .sequence = sequence,
        .kv_head = index % op->kv_heads,
        .group = op->heads / op->kv_heads,
        .queries = {q_offsets[sequence], q_offsets[sequence + 1]},
        .keys = {k_offsets[sequence], k_offsets[sequence + 1]},
        .stride = round_up(op->head_dim, LANES),
        .pairs = uses_pairs(op->q.dtype),
    };
    u.lanes = range_size(u.queries) * u.group;
    return u;
}

static Range keys_seen(const Unit *u, int64_t query) {
    int64_t count = range_size(u->keys), place = query + count - range_size(u->queries);
    int64_t window = u->op->window;
    Range keys = {0, count};
    if (window) keys = (Range){max_i64(0, place - window + 1), min_i64(count, place + window)};
    if (u->op->causal) keys.end = min_i64(keys.end, place + 1);
    keys.end = max_i64(keys.end, 0);
    return keys;
}

bool query_tile_at(QueryTile *tile, const Unit *u, int64_t index) {
    const Attention *op = u->op;
    int64_t first = index * QUERY_TILE, count = min_i64(QUERY_TILE, u->lanes - first);
    if (count <= 0) return false;
    *tile = (QueryTile){.count = count};
    int64_t query = first / u->group, member = first % u->group;
    for (int64_t lane = 0; lane < count; lane++) {
        Range keys = keys_seen(u, query);
        tile->row[lane] = (int32_t)(u->queries.first + query);
        tile->head[lane] = (int32_t)(u->kv_head * u->group + member);
        tile->first_key[lane] = (int32_t)keys.first;
        tile->end_key[lane] = (int32_t)keys.end;
        if (op->dropout > 0) {
            uint64_t key = attention_row_key(((const uint64_t *)op->dropout_keys.data)[u->sequence],
                                             op->dropout_site, tile->head[lane], (int)query);
            tile->dropout_low[lane] = (uint32_t)key;
            tile->dropout_high[lane] = (uint32_t)(key >> 32);
        }
        if (++member == u->group) member = 0, query++;
    }
    /* Both ends of a lane's keys only grow with its query. */
    tile->seen = (Range){tile->first_key[0], tile->end_key[count - 1]};
    tile->seen_by_all = (Range){tile->first_key[count - 1], tile->end_key[0]};
    return true;
}

Tensor gather_lanes(void *buffer, const Unit *u, const QueryTile *tile, Tensor t) {
    Tensor rows = {buffer, t.dtype, tile->count, u->op->head_dim, u->stride};
    for (int64_t lane = 0; lane < tile->count; lane++)
        memcpy(tensor_at(rows, lane, 0), lane_row(u, tile, t, lane).data,
               (size_t)rows.cols * dtype_size(t.dtype));
    return rows;
}

Prefetch prefetch_tile(const Unit *u, Tensor t, int64_t index) {
    int64_t first = index * QUERY_TILE, end = min_i64(first + QUERY_TILE, u->lanes);
    if (first < 0 || first >= end) return (Prefetch){0};
    int64_t row = first / u->group, width = u->group * u->op->head_dim;
    return prefetch_of((Tensor){tensor_at(t, u->queries.first + row, u->kv_head * width), t.dtype,
                                ceil_div(end, u->group) - row, width, t.stride});
}

void score_keys(Tensor scores, const Unit *u, Tensor keys, const Word *lanes, KeyBuffers *buffers) {
    Packed a = packed_matrix(buffers->keys, u->stride);
    if (rows_are_words(keys))
        a = packed_in_place(keys);
    else
        pack(a, keys, pairing_if(u, PAIR_COLUMNS));
    multiply(&(Product){scores, .a = a.words, .a_stride = a.stride, .a_step = 1, .b = lanes,
                        .b_stride = QUERY_TILE, .depth = words_in(keys.cols, u->pairs),
                        .pairs = u->pairs, .ahead = u->ahead});
}

void weigh_keys(Tensor out, const float *keep, const Unit *u, Tensor scores, Tensor keys,
                KeyBuffers *buffers) {
    Packed b = packed_matrix(buffers->keys, u->stride);
    if (keys.dtype == DTYPE_F32 && keys.cols % LANES == 0)
        b = packed_in_place(keys);
    else
        pack(b, keys, pairing_if(u, PAIR_ROWS));
    multiply(&(Product){
        out, keep, .accumulate = true, .a = score_words(u, scores, PAIR_ROWS, buffers->scores),
        .a_stride = 1, .a_step = QUERY_TILE, .b = b.words, .b_stride = b.stride,
        .depth = words_in(keys.rows, u->pairs), .pairs = u->pairs, .ahead = u->ahead});
}
