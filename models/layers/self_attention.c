#include "models/layers/self_attention.h"

#include <math.h>

static int64_t q_width(const AttentionShape *s) {
    return (int64_t)s->heads * s->head_dim;
}

static int64_t kv_width(const AttentionShape *s) {
    return (int64_t)s->kv_heads * s->head_dim;
}

static Tensor queries(Tensor qkv, const AttentionShape *s) {
    return tensor_cols(qkv, 0, q_width(s));
}

static Tensor keys(Tensor qkv, const AttentionShape *s) {
    return tensor_cols(qkv, q_width(s), kv_width(s));
}

static Tensor values(Tensor qkv, const AttentionShape *s) {
    return tensor_cols(qkv, q_width(s) + kv_width(s), kv_width(s));
}

static Tensor queries_and_keys(Tensor qkv, const AttentionShape *s) {
    return tensor_cols(qkv, 0, q_width(s) + kv_width(s));
}

SelfAttention self_attention_declare(ParamTable *table, const char *prefix, int64_t width,
                                     AttentionShape shape) {
    LinearPart qkv[] = {{"self_attn.q_proj", q_width(&shape)},
                        {"self_attn.k_proj", kv_width(&shape)},
                        {"self_attn.v_proj", kv_width(&shape)},
                        {0}};
    LinearPart out[] = {{"self_attn.o_proj", width}, {0}};
    SelfAttention w = {.shape = shape};
    w.qkv = linear_declare(table, prefix, qkv, width, shape.qkv_bias);
    w.out = linear_declare(table, prefix, out, q_width(&shape), shape.out_bias);
    if (shape.qk_norm) {
        w.q_norm = norm_declare(table, prefix, "self_attn.q_norm", shape.head_dim, shape.eps);
        w.k_norm = norm_declare(table, prefix, "self_attn.k_norm", shape.head_dim, shape.eps);
    }
    return w;
}

int64_t self_attention_cache_width(const SelfAttention *w) {
    return 2 * kv_width(&w->shape);
}

static Rope describe_rope(const Ctx *c, const SelfAttention *w) {
    return (Rope){.heads = w->shape.heads,
                  .kv_heads = w->shape.kv_heads,
                  .head_dim = w->shape.head_dim,
                  .positions = c->batch.positions,
                  .angles = c->position_table,
                  .q_norm = ctx_weight(c, w->q_norm.weight),
                  .k_norm = ctx_weight(c, w->k_norm.weight),
                  .eps = w->shape.eps};
}

static Attention describe_attention(const Ctx *c, const SelfAttentionActs *a,
                                    const AttentionShape *s) {
    return (Attention){.heads = s->heads,
                       .kv_heads = s->kv_heads,
                       .head_dim = s->head_dim,
                       .scale = 1 / sqrtf((float)s->head_dim),
                       .causal = true,
                       .window = s->window,
                       .q_offsets = c->batch.rows[ROWS_TOKENS].offsets,
                       .k_offsets = c->batch.key_offsets,
                       .max_q_length = c->batch.rows[ROWS_TOKENS].longest,
                       .max_k_length = c->batch.longest_keys,
                       .dropout = c->training ? s->dropout : 0,
                       .dropout_keys = c->batch.dropout_keys,
                       .dropout_site = s->dropout_site,
                       .q = queries(a->rotated, s),
                       .k = keys(a->rotated, s),
                       .v = values(a->qkv, s),
                       .out = a->mixed,
                       .lse = a->lse};
}

/* Appends the new tokens' keys or values to those at `column` of the cache, and returns them all.
 */
static Tensor extend_cache(Ctx *c, int64_t column, Tensor fresh) {
    Tensor all = tensor_cols(tensor_rows(c->cache, 0, c->batch.longest_keys), column, fresh.cols);
    scatter_add_rows(c->dev, all, fresh, c->batch.positions);
    return all;
}

void self_attention(Ctx *c, SelfAttentionActs *a, Tensor out, Tensor x, const SelfAttention *w) {
    const AttentionShape *s = &w->shape;
    a->qkv = ctx_tensor(c, x.rows, w->qkv.weight.rows);
    Tensor qk = queries_and_keys(a->qkv, s);
    a->rotated = s->qk_norm && c->training ? ctx_tensor(c, qk.rows, qk.cols) : qk;
    a->mixed = ctx_tensor(c, x.rows, q_width(s));
    a->lse = ctx_floats(c, s->heads, x.rows);
    Rope rotation = describe_rope(c, w);
    Attention mixing = describe_attention(c, a, s);

    linear(c, a->qkv, x, &w->qkv);
    rope(c->dev, &rotation, a->rotated, qk);
    if (c->cache.data) {
        mixing.k = extend_cache(c, 0, mixing.k);
        mixing.v = extend_cache(c, kv_width(s), mixing.v);
    }
    ctx_attention(c, &mixing, NULL);
    linear(c, out, a->mixed, &w->out);
}

void self_attention_backward(Ctx *c, const SelfAttentionActs *a, Tensor dout, Tensor x,
                             const SelfAttention *w) {
    const AttentionShape *s = &w->shape;
    Tensor dmixed = ctx_tensor(c, x.rows, a->mixed.cols);
    Tensor dqkv = ctx_tensor(c, x.rows, a->qkv.cols);
    Tensor delta = ctx_floats(c, s->heads, x.rows);
    Rope rotation = describe_rope(c, w);
    Attention mixing = describe_attention(c, a, s);
    AttentionGrad dmixing = {queries(dqkv, s), keys(dqkv, s), values(dqkv, s), dmixed, delta};
    Tensor dq_norm = ctx_grad(c, w->q_norm.weight), dk_norm = ctx_grad(c, w->k_norm.weight);
    if (!dq_norm.data != !dk_norm.data) /* The kernel sums both; the frozen one's is not read. */
        *(dq_norm.data ? &dk_norm : &dq_norm) = ctx_floats(c, 1, s->head_dim);

    linear_backward(c, dmixed, dout, a->mixed, &w->out);
    ctx_attention(c, &mixing, &dmixing);
    rope_backward(c->dev, &rotation, queries_and_keys(dqkv, s), dq_norm, dk_norm,
                  queries_and_keys(a->qkv, s));
    linear_backward(c, x, dqkv, x, &w->qkv);
}
