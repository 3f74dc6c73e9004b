/* Reference attention. With m the dropout factor (0 or 1 / (1 - dropout)):
 *
 *   s = scale q.k      p = exp(s - lse)      out = the sum over keys of p m v
 *   delta = dout.out   ds = p (m dout.v - delta)
 *   dq = scale * the sum of ds k     dk = scale * the sum of ds q     dv = the sum of p m dout */
#include <math.h>

#include "kernels/reference/reference.h"

/* One query head of one sequence. Its tensors have D columns and only that sequence's rows. */
typedef struct {
    const Attention *op;
    int sequence, head;
    Tensor q, k, v, out, lse;
    Tensor dq, dk, dv, dout;
} Head;

static Tensor slice(const Attention *op, Tensor t, Tensor offsets, int sequence, int head) {
    int32_t first = index_at(offsets, sequence), end = index_at(offsets, sequence + 1);
    return tensor_cols(tensor_rows(t, first, end - first), (int64_t)head * op->head_dim,
                       op->head_dim);
}

static Head head_of(const Attention *op, const AttentionGrad *grad, int sequence, int head) {
    int kv_head = head / (op->heads / op->kv_heads);
    Head h = {.op = op, .sequence = sequence, .head = head};
    h.q = slice(op, op->q, op->q_offsets, sequence, head);
    h.k = slice(op, op->k, op->k_offsets, sequence, kv_head);
    h.v = slice(op, op->v, op->k_offsets, sequence, kv_head);
    h.out = slice(op, op->out, op->q_offsets, sequence, head);
    h.lse = tensor_cols(tensor_rows(op->lse, head, 1), index_at(op->q_offsets, sequence), h.q.rows);
    if (!grad) return h;
    h.dq = slice(op, grad->dq, op->q_offsets, sequence, head);
    h.dk = slice(op, grad->dk, op->k_offsets, sequence, kv_head);
    h.dv = slice(op, grad->dv, op->k_offsets, sequence, kv_head);
    h.dout = slice(op, grad->dout, op->q_offsets, sequence, head);
    return h;
}

static double dot(Tensor a, int64_t i, Tensor b, int64_t j) {
    double sum = 0;
    for (int64_t d = 0; d < a.cols; d++) sum += get(a, i, d) * get(b, j, d);
    return sum;
}

static void add_scaled_row(double *sums, double factor, Tensor t, int64_t row) {
    for (int64_t d = 0; d < t.cols; d++) sums[d] += factor * get(t, row, d);
}

static void put_row(Tensor t, int64_t row, const double *values, double factor) {
    for (int64_t d = 0; d < t.cols; d++) put(t, row, d, factor * values[d]);
}

static bool sees(const Head *h, int i, int j) {
    int64_t position = i + h->k.rows - h->q.rows;
    if (h->op->causal && j > position) return false;
    return !h->op->window || max_i64(position - j, j - position) < h->op->window;
}

static double score(const Head *h, int i, int j) {
    return h->op->scale * dot(h->q, i, h->k, j);
}

static double dropout_factor(const Head *h, int i, int j) {
    const Attention *op = h->op;
    if (op->dropout == 0) return 1;
    uint64_t sequence_key = ((const uint64_t *)op->dropout_keys.data)[h->sequence];
    uint64_t row_key = attention_row_key(sequence_key, op->dropout_site, h->head, i);
    bool dropped = dropout_draw(row_key, (uint32_t)j) < dropout_threshold(op->dropout);
    return dropped ? 0 : 1 / (1 - (double)op->dropout);
}

static void attend(const Head *h, int i) {
    double largest = -INFINITY, total = 0, out[ATTENTION_MAX_HEAD_DIM] = {0};
    for (int j = 0; j < h->k.rows; j++)
        if (sees(h, i, j)) largest = fmax(largest, score(h, i, j));
    for (int j = 0; j < h->k.rows; j++) {
        if (!sees(h, i, j)) continue;
        double weight = exp(score(h, i, j) - largest);
        total += weight;
        add_scaled_row(out, weight * dropout_factor(h, i, j), h->v, j);
    }
    put_row(h->out, i, out, total == 0 ? 0 : 1 / total);
    put(h->lse, 0, i, largest + log(total));
}

void reference_attention(Device *dev, const Attention *op) {
    (void)dev;
    for (int sequence = 0; sequence < op->q_offsets.cols - 1; sequence++)
        for (int head = 0; head < op->heads; head++) {
            Head h = head_of(op, NULL, sequence, head);
            for (int i = 0; i < h.q.rows; i++) attend(&h, i);
        }
}

static double probability(const Head *h, int i, int j) {
    return exp(score(h, i, j) - get(h->lse, 0, i));
}

static double dscore(const Head *h, int i, int j, double p) {
    double delta = dot(h->dout, i, h->out, i);
    return p * (dropout_factor(h, i, j) * dot(h->dout, i, h->v, j) - delta);
}

static void query_backward(const Head *h, int i) {
    double dq[ATTENTION_MAX_HEAD_DIM] = {0};
    for (int j = 0; j < h->k.rows; j++)
        if (sees(h, i, j)) add_scaled_row(dq, dscore(h, i, j, probability(h, i, j)), h->k, j);
    put_row(h->dq, i, dq, h->op->scale);
}

/* Sums over the query heads that share the key, of which `first` is the first. */
static void key_backward(const Head *first, const AttentionGrad *grad, int j) {
    const Attention *op = first->op;
    double dk[ATTENTION_MAX_HEAD_DIM] = {0}, dv[ATTENTION_MAX_HEAD_DIM] = {0};
    for (int member = 0; member < op->heads / op->kv_heads; member++) {
        Head h = head_of(op, grad, first->sequence, first->head + member);
        for (int i = 0; i < h.q.rows; i++) {
            if (!sees(&h, i, j)) continue;
            double p = probability(&h, i, j);
            add_scaled_row(dk, dscore(&h, i, j, p), h.q, i);
            add_scaled_row(dv, p * dropout_factor(&h, i, j), h.dout, i);
        }
    }
    put_row(first->dk, j, dk, op->scale);
    put_row(first->dv, j, dv, 1);
}

void reference_attention_backward(Device *dev, const Attention *op, const AttentionGrad *grad) {
    (void)dev;
    for (int sequence = 0; sequence < op->q_offsets.cols - 1; sequence++)
        for (int head = 0; head < op->heads; head++) {
            Head h = head_of(op, grad, sequence, head);
            for (int i = 0; i < h.q.rows; i++) query_backward(&h, i);
            if (head % (op->heads / op->kv_heads) == 0)
                for (int j = 0; j < h.k.rows; j++) key_backward(&h, grad, j);
        }
}
