/* Sends each attention call to the tensor-core kernels if they can take it. */
#include "kernels/cuda/attention/paths.h"

static bool suits_flash(const Attention *op) {
    return op->q.dtype == DTYPE_BF16 && op->head_dim % 8 == 0 &&
           op->head_dim <= FLASH_MAX_HEAD_DIM && op->scale > 0 && cuda_rows_aligned(op->q) &&
           cuda_rows_aligned(op->k) && cuda_rows_aligned(op->v) && cuda_rows_aligned(op->out);
}

void cuda_attention(Device *dev, const Attention *op) {
    if (suits_flash(op))
        flash_attention(dev, op);
    else
        plain_attention(dev, op);
}

void cuda_attention_backward(Device *dev, const Attention *op, const AttentionGrad *grad) {
    if (suits_flash(op) && cuda_rows_aligned(grad->dout) && cuda_rows_aligned(grad->dq) &&
        cuda_rows_aligned(grad->dk) && cuda_rows_aligned(grad->dv))
        flash_attention_backward(dev, op, grad);
    else
        plain_attention_backward(dev, op, grad);
}
