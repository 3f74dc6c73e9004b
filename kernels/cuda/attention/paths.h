/* The two implementations of attention, between which attention.c chooses. */
#pragma once

#include "kernels/cuda/cuda_device.h"

C_LINKAGE_BEGIN

enum { FLASH_MAX_HEAD_DIM = 128 };

/* Tensor cores: bf16, a positive scale, and heads made of aligned 16-byte chunks. */
void flash_attention(Device *dev, const Attention *op);
void flash_attention_backward(Device *dev, const Attention *op, const AttentionGrad *grad);

/* Anything that kernels.h allows. */
void plain_attention(Device *dev, const Attention *op);
void plain_attention_backward(Device *dev, const Attention *op, const AttentionGrad *grad);

C_LINKAGE_END
