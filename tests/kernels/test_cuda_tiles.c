/* Each tensor-core tiling by name. Left to itself, a test-sized product only reaches the smallest.
 */
#include "tests/kernels/cuda_only.h"

#ifdef HAVE_CUDA
#include <math.h>

#include "kernels/cuda/matmul/candidates.h"
#include "tests/kernels/suite.h"

typedef struct {
    int m, n, k;
} Shape;

typedef struct {
    MatmulLauncher *launch;
    MatmulLayout layout;
    Shape shape;
    bool fp32_out;
} Product;

/* Small whole numbers, so that every order of adding gives the same bits. */
static Tensor integers(Trial *t, DType dtype, int64_t rows, int64_t cols) {
    Tensor tensor = trial_random(t, dtype, rows, cols, 2);
    Tensor host = trial_edit(t, tensor);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t col = 0; col < cols; col++) put(host, row, col, round(get(host, row, col)));
    return tensor;
}

static void product_scene(Trial *t, DType dtype, const void *spec) {
    const Product *p = spec;
    int m = p->shape.m, n = p->shape.n, k = p->shape.k;
    DType out_dtype = p->fp32_out ? DTYPE_F32 : dtype;
    Matmul op = {.layout = p->layout};
    op.a = p->layout == MATMUL_TN ? integers(t, dtype, k, m) : integers(t, dtype, m, k);
    op.b = p->layout == MATMUL_NT ? integers(t, dtype, n, k) : integers(t, dtype, k, n);
    op.bias = integers(t, dtype, 1, n);
    op.addend = integers(t, out_dtype, m, n);
    op.out = p->fp32_out ? op.addend : trial_nans(t, out_dtype, m, n);

    Device *dev = trial_device(t);
    if (device_info(dev)->kind == DEVICE_CUDA)
        trial_require(t, p->launch(dev, &op), "the kernel declined");
    else
        matmul(dev, &op);
    trial_expect(t, "out", op.out, EXACTLY);
}

/* Whole tiles; ragged in every dimension and more than once round the ring of stages; less than a
 * tile; a lone row; more rows of tiles than a band has. */
static void check_tiling(MatmulLauncher *launch) {
    static const Shape shapes[] = {{128, 256, 64}, {139, 269, 331}, {5, 3, 7},
                                   {1, 41, 33},    {9, 17, 1},      {1170, 260, 8}};
    static const char *const layouts[] = {"NT", "NN", "TN"};
    if (suite_session()->dtype != DTYPE_BF16) skip_because("fp32 never takes the tensor cores");
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        for (MatmulLayout layout = MATMUL_NT; layout <= MATMUL_TN; layout++) {
            Product p = {launch, layout, shapes[i], .fp32_out = (i + layout) % 2};
            trial_run(product_scene, &p, PLAY_ONCE, "%s %dx%dx%d", layouts[layout], p.shape.m,
                      p.shape.n, p.shape.k);
        }
}

static void tile_128x256x64(void) {
    if (cuda_device(suite_session()->tested.dev)->shared_limit < 144 * KIB)
        skip_because("this card has too little shared memory for the tile");
    check_tiling(matmul_mma_128x256x64);
}

static void tile_128x256x32(void) {
    check_tiling(matmul_mma_128x256x32);
}

static void tile_128x128x32(void) {
    check_tiling(matmul_mma_128x128x32);
}

static void tile_64x64x64(void) {
    check_tiling(matmul_mma_64x64x64);
}

int main(int argc, char **argv) {
    static const KernelTest tests[] = {KERNEL_TEST(tile_128x256x64), KERNEL_TEST(tile_128x256x32),
                                       KERNEL_TEST(tile_128x128x32), KERNEL_TEST(tile_64x64x64)};
    char *only_bf16[] = {argv[0], "*/bfloat16"};
    if (!cuda_is_under_test()) return skip_program();
    if (argc == 1) argc = 2, argv = only_bf16;
    return suite_main(argc, argv, tests, COUNT_OF(tests), OWN_KERNELS);
}
#else
int main(void) {
    return skip_program();
}
#endif
