/* Operands are small integers, so every order of summation gives the same exact result. */
#include "kernels/cpu/cross_check.h"

#include <string.h>

#include "base/alloc.h"
#include "base/floats.h"

typedef struct {
    int64_t rows, cols, depth;
} Shape;

/* Whole tiles read in place; then ragged edges, with more than one slice of depth. */
static const Shape shapes[] = {{128, 128, 64}, {75, 83, 1187}};

static Tensor new_tensor(DType dtype, int64_t rows, int64_t cols) {
    return tensor_view(xcalloc((size_t)(rows * cols), dtype_size(dtype)), dtype, rows, cols);
}

static Tensor new_operand(int64_t lanes, int64_t depth, bool transposed, uint64_t key) {
    Tensor t = new_tensor(DTYPE_BF16, transposed ? depth : lanes, transposed ? lanes : depth);
    uint16_t *values = t.data;
    for (int64_t i = 0; i < lanes * depth; i++)
        values[i] = bf16_from_float((float)(random_at(key, (uint64_t)i) % 17) - 8);
    return t;
}

static bool agree_on(Cpu *cpu, const Kernels *tested, const Kernels *trusted, MatmulLayout layout,
                     Shape shape) {
    Matmul first = {layout, new_tensor(DTYPE_F32, shape.rows, shape.cols),
                    .a = new_operand(shape.rows, shape.depth, layout == MATMUL_TN, 1),
                    .b = new_operand(shape.cols, shape.depth, layout != MATMUL_NT, 2)};
    Matmul second = first;
    second.out = new_tensor(DTYPE_F32, shape.rows, shape.cols);
    tested->matmul(&cpu->device, &first);
    trusted->matmul(&cpu->device, &second);
    bool same = memcmp(first.out.data, second.out.data, tensor_bytes(first.out)) == 0;
    free(first.a.data);
    free(first.b.data);
    free(first.out.data);
    free(second.out.data);
    return same;
}

bool products_agree(Cpu *cpu, const Kernels *tested, const Kernels *trusted) {
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        for (MatmulLayout layout = MATMUL_NT; layout <= MATMUL_TN; layout++)
            if (!agree_on(cpu, tested, trusted, layout, shapes[i])) return false;
    return true;
}
