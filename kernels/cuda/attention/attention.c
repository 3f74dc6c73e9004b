/* Sends each attention call to the tensor-core kernels if they can take it. */
#include "kernels/cuda/attention/paths.h"

/* The stride of a single row counts too: the rows that pad a tile are addressed, though not read.
 */
static bool is_aligned(Tensor t) {
    return cuda_rows_aligned(t) && t.stride % 8 == 0;
}

static bool suits_flash(const Attention *op) {
    return op->q.dtype == DTYPE_BF16 && op->head_dim % 8 == 0 &&
           op->head_dim <= FLASH_MAX_HEAD_DIM && op->scale > 0 && is_aligned(op->q) &&
           is_aligned(op->k) && is_aligned(op->v) && is_aligned(op->out);
}

void cuda_attention(Device *dev, const Attention *op) {
    if (suits_flash(op))
        flash_attention(dev, op);
    else
        plain_attention(dev, op);
}

void cuda_attention_backward(Device *dev, const Attention *op, const AttentionGrad *grad) {
    if (suits_flash(op) && is_aligned(grad->dout) && is_aligned(grad->dq) && is_aligned(grad->dk) &&
        is_aligned(grad->dv))
        flash_attention_backward(dev, op, grad);
    else
        plain_attention_backward(dev, op, grad);
}
