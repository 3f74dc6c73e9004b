/* Attention's backward pass on tensor cores, as two kernels that each recompute the probabilities:
 *
 *   P = exp(scale Q K' - lse)    dP = dO V'    delta = rowsum(dO * O)    dS = P * (dP - delta)
 *   dQ = scale dS K              dK = scale dS' Q                        dV = P' dO
 *
 * One owns queries and makes delta and dQ. The other owns keys and makes dK and dV, from the
 * transposes of P and dS, which it computes as such so that they too stay in registers. That is
 * seven products where one kernel would need five, but that kernel adds into dQ from many blocks.
 * Here each gradient is summed by one lane, needs no fp32 buffer, and is the same on every run.
 *
 * Tiling. A block owns 128 rows and a warp 16 of them, or 32 where heads are small enough for the
 * sums to fit its registers. The other side passes by, 32 rows to a step.
 *
 * Barriers. The passing tiles have two stages. A step's only barrier publishes its own stage and
 * frees the other, which is then refilled during the whole step.
 *
 * Summation. dQ takes keys in rising order; dK and dV take the heads of their group in turn, and
 * each one's queries in rising order. P and dS are rounded to bf16 as operands; all else is fp32.
 */
#include "kernels/cuda/attention/tiles.cuh"

namespace {

constexpr int BLOCK_ROWS = 128, STEP = 32;

template <int D>
constexpr int WARP_ROWS = D <= 64 ? 32 : 16;
template <int D>
constexpr int THREADS = BLOCK_ROWS / WARP_ROWS<D> *WARP_SIZE;

/* What the key kernel needs to know of a step's queries, besides their rows. */
struct QueryNotes {
    float lse[STEP], delta[STEP];
    uint64_t dropout_key[STEP];
};

/* A block's shared memory. Each pair is Q and dO, or K and V. */
template <int D>
struct Layout {
    static constexpr int TILE_BYTES = (2 * BLOCK_ROWS + 4 * STEP) * Tile<D>::ROW_BYTES;
    static constexpr int BYTES = TILE_BYTES + 2 * sizeof(QueryNotes);

    static DEVICE Tile<D> owned(int which) { return Tile<D>{0}.from(which * BLOCK_ROWS); }
    static DEVICE Tile<D> passing(int stage, int which) {
        return owned(2).from((2 * stage + which) * STEP);
    }
    static DEVICE QueryNotes &notes(int stage) {
        return ((QueryNotes *)(tile_memory + TILE_BYTES))[stage];
    }
};

/* ---- dQ ---- */

/* The dot products of a lane's rows of dO with those of O, which is read in the same layout. */
template <int ROWS, int D>
DEVICE void row_dots(float (&dots)[ROWS / 8], const Held<ROWS, D> &dout, HeadRows out) {
    UNROLL for (int r = 0; r < ROWS / 8; r++) {
        const uint32_t *pairs = (const uint32_t *)out.at(lane_row(r), lane_column(0));
        float sum = 0;
        UNROLL for (int chunk = 0; chunk < D / 8; chunk++) {
            bool exists = lane_row(r) < out.count && 8 * chunk < out.head_dim;
            uint32_t o = exists ? pairs[QUAD * chunk] : 0;
            uint32_t d = dout.parts[r / 2][chunk / 2][r % 2 + chunk % 2 * 2];
            sum += bf16_low(o) * bf16_low(d) + bf16_high(o) * bf16_high(d);
        }
        dots[r] = warp_sum<QUAD>(sum);
    }
}

template <int D>
__global__ void __launch_bounds__(THREADS<D>)
    flash_query_gradients(const Attention op, const AttentionGrad grad, const DropoutRule dropout,
                          int64_t first_slot_of_grid) {
    using Shared = Layout<D>;
    constexpr int ROWS = WARP_ROWS<D>;
    const Work work = find_work<Owns::QUERIES, BLOCK_ROWS>(op, first_slot_of_grid);
    if (work.rows == 0) return;
    const int kv_head = work.head / group_size(op), token = work.q_start + work.row;
    const int warp_row = warp_index() * ROWS, row = work.row + warp_row;

    auto owned = [&](const Tensor &t) { return HeadRows(op, t, work.head, token, work.rows); };
    auto fetch_step = [&](int stage, int key) {
        auto rows = [&](const Tensor &t) {
            return HeadRows(op, t, kv_head, work.k_start + key, work.end - key);
        };
        fetch<STEP, THREADS<D>>(Shared::passing(stage, 0), rows(op.k));
        fetch<STEP, THREADS<D>>(Shared::passing(stage, 1), rows(op.v));
    };
    fetch<BLOCK_ROWS, THREADS<D>>(Shared::owned(0), owned(op.q));
    fetch<BLOCK_ROWS, THREADS<D>>(Shared::owned(1), owned(grad.dout));
    fetch_step(0, work.first);
    await_fetches();

    const Held<ROWS, D> q(Shared::owned(0).from(warp_row)), dout(Shared::owned(1).from(warp_row));
    float lse[ROWS / 8], delta[ROWS / 8];
    row_dots(delta, dout, owned(op.out).from(warp_row));
    UNROLL for (int r = 0; r < ROWS / 8; r++) {
        int i = warp_row + lane_row(r);
        lse[r] = i < work.rows ? *statistic(op.lse, work.head, token + i) * LOG2_E : 0;
        if (i < work.rows && lane_index() % QUAD == 0)
            *statistic(grad.delta, work.head, token + i) = delta[r];
    }

    Sums<ROWS, D> dq;
    for (int key = work.first, stage = 0; key < work.end; key += STEP, stage ^= 1) {
        if (key + STEP < work.end) fetch_step(stage ^ 1, key + STEP);
        const Band band = work.band.from(row, key);
        if (!band.misses(ROWS, STEP)) {
            const Tile<D> k = Shared::passing(stage, 0), v = Shared::passing(stage, 1);
            Sums<ROWS, STEP> scores, ds;
            add_dots(scores, q, k);
            add_dots(ds, dout, v);
            if (dropout.is_on()) drop_in_query_rows(ds, op, dropout, work, warp_row, key);
            ds.each([&](float &x, int r, int c) {
                float p = exp2_fast(scores.at(r, c) * (op.scale * LOG2_E) - lse[r]);
                x = p * (x * dropout.kept_scale - delta[r]);
            });
            mask_edge(ds, band, 0);
            add_weighted(dq, ds, k);
        }
        await_fetches();
    }

    dq.each([&](float &x, int, int) { x *= op.scale; });
    store(owned(grad.dq).from(warp_row), dq, Shared::owned(0).from(warp_row));
}

/* ---- dK and dV ---- */

DEVICE void fetch_float(float &to, const float *from, bool exists) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(&to)),
                 "l"(__cvta_generic_to_global(from)), "r"(exists ? 4 : 0)
                 : "memory");
}

template <int D>
DEVICE void fetch_queries(int stage, const Attention &op, const AttentionGrad &grad,
                          DropoutRule dropout, const Work &work, int head, int query) {
    const int token = work.q_start + query, count = work.end - query;
    fetch<STEP, THREADS<D>>(Layout<D>::passing(stage, 0), HeadRows(op, op.q, head, token, count));
    fetch<STEP, THREADS<D>>(Layout<D>::passing(stage, 1),
                            HeadRows(op, grad.dout, head, token, count));

    QueryNotes &notes = Layout<D>::notes(stage);
    const int i = threadIdx.x;
    if (i >= STEP) return;
    fetch_float(notes.lse[i], statistic(op.lse, head, token) + i, i < count);
    fetch_float(notes.delta[i], statistic(grad.delta, head, token) + i, i < count);
    if (dropout.is_on()) notes.dropout_key[i] = dropout_key(op, work.sequence, head, query + i);
}

template <int D>
__global__ void __launch_bounds__(THREADS<D>)
    flash_key_gradients(const Attention op, const AttentionGrad grad, const DropoutRule dropout,
                        int64_t first_slot_of_grid) {
    using Shared = Layout<D>;
    constexpr int ROWS = WARP_ROWS<D>;
    const Work work = find_work<Owns::KEYS, BLOCK_ROWS>(op, first_slot_of_grid);
    if (work.rows == 0) return;
    const int warp_row = warp_index() * ROWS, row = work.row + warp_row;
    const Tile<D> k = Shared::owned(0).from(warp_row), v = Shared::owned(1).from(warp_row);

    auto owned = [&](const Tensor &t) {
        return HeadRows(op, t, work.head, work.k_start + work.row, work.rows);
    };
    int head = work.head * group_size(op), query = work.first;
    const int end_head = work.first < work.end ? head + group_size(op) : head;
    fetch<BLOCK_ROWS, THREADS<D>>(Shared::owned(0), owned(op.k));
    fetch<BLOCK_ROWS, THREADS<D>>(Shared::owned(1), owned(op.v));
    fetch_queries<D>(0, op, grad, dropout, work, head, query);
    await_fetches();

    Sums<ROWS, D> dk, dv;
    for (int stage = 0; head < end_head; stage ^= 1) {
        const int column = query;
        query += STEP;
        if (query >= work.end) query = work.first, head++;
        if (head < end_head) fetch_queries<D>(stage ^ 1, op, grad, dropout, work, head, query);

        const Band band = work.band.from(row, column);
        if (!band.misses(ROWS, STEP)) {
            const Tile<D> q = Shared::passing(stage, 0), dout = Shared::passing(stage, 1);
            const QueryNotes &notes = Shared::notes(stage);
            Sums<ROWS, STEP> p, ds;
            add_dots(p, k, q);
            add_dots(ds, v, dout);
            p.each([&](float &x, int, int c) {
                x = exp2_fast(fmaf(x, op.scale * LOG2_E, notes.lse[lane_column(c)] * -LOG2_E));
            });
            mask_edge(p, band, 0);
            if (dropout.is_on()) {
                ds.each([&](float &x, int r, int c) {
                    int i = lane_column(c);
                    bool dropped = dropout.drops(notes.dropout_key[i], row + lane_row(r));
                    x = p.at(r, c) * ((dropped ? 0 : x * dropout.kept_scale) - notes.delta[i]);
                    if (dropped) p.at(r, c) = 0;
                });
            } else {
                ds.each([&](float &x, int r, int c) {
                    x = p.at(r, c) * (x - notes.delta[lane_column(c)]);
                });
            }
            add_weighted(dv, p, dout);
            add_weighted(dk, ds, q);
        }
        await_fetches();
    }

    dk.each([&](float &x, int, int) { x *= op.scale; });
    dv.each([&](float &x, int, int) { x *= dropout.kept_scale; });
    store(owned(grad.dk).from(warp_row), dk, k);
    store(owned(grad.dv).from(warp_row), dv, v);
}

} // namespace

void flash_attention_backward(Device *dev, const Attention *op, const AttentionGrad *grad) {
    with_padded_head(op->head_dim, [&](auto padded) {
        constexpr int D = decltype(padded)::value;
        static_assert(Layout<D>::BYTES <= 99 * KIB, "the limit of sm_86 and sm_89");
        launch_work<Owns::QUERIES, BLOCK_ROWS>(dev, flash_query_gradients<D>, THREADS<D>,
                                               Layout<D>::TILE_BYTES, *op, *grad, DropoutRule(*op));
        launch_work<Owns::KEYS, BLOCK_ROWS>(dev, flash_key_gradients<D>, THREADS<D>,
                                            Layout<D>::BYTES, *op, *grad, DropoutRule(*op));
    });
}
