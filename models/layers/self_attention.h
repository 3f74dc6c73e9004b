/* Causal self-attention with grouped heads, rotary positions and an optional norm of each head. */
#pragma once

#include "models/layers/linear.h"
#include "models/layers/norm.h"

typedef struct {
    int heads, kv_heads, head_dim;
    int window; /* 0 for none */
    float dropout;
    uint32_t dropout_site; /* differs from layer to layer */
    bool qkv_bias, out_bias, qk_norm;
    float eps;
} AttentionShape;

typedef struct {
    AttentionShape shape;
    Linear qkv, out;
    Norm q_norm, k_norm;
} SelfAttention;

typedef struct {
    Tensor qkv;     /* (N, (H + 2G) D) */
    Tensor rotated; /* (N, (H + G) D): in place, unless the norm's backward needs the input */
    Tensor mixed;   /* (N, H D) */
    Tensor lse;     /* (H, N) */
} SelfAttentionActs;

SelfAttention self_attention_declare(ParamTable *table, const char *prefix, int64_t width,
                                     AttentionShape shape);
int64_t self_attention_cache_width(const SelfAttention *w);

void self_attention(Ctx *c, SelfAttentionActs *a, Tensor out, Tensor x, const SelfAttention *w);
/* Leaves the gradient of x in x. */
void self_attention_backward(Ctx *c, const SelfAttentionActs *a, Tensor dout, Tensor x,
                             const SelfAttention *w);
