#include "models/context.h"

Tensor ctx_tensor(Ctx *c, int64_t rows, int64_t cols) {
    return arena_tensor(c->arena, c->dtype, rows, cols);
}

Tensor ctx_floats(Ctx *c, int64_t rows, int64_t cols) {
    return arena_tensor(c->arena, DTYPE_F32, rows, cols);
}

static Tensor slot_view(Tensor flat, Slot slot) {
    if (!flat.data || !slot.rows) return (Tensor){0};
    return tensor_carve(flat, slot.offset, slot.rows, slot.cols);
}

Tensor ctx_weight(const Ctx *c, Slot slot) {
    return slot_view(slot.tied ? c->tied.values : c->own.values, slot);
}

Tensor ctx_grad(const Ctx *c, Slot slot) {
    return slot_view(slot.tied ? c->tied.grads : c->own.grads, slot);
}

void ctx_matmul(Ctx *c, Matmul op) {
    if (c->products) vector_push(c->products, op);
    matmul(c->dev, &op);
}
