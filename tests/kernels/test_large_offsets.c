/* Tensors whose last rows lie past element 2^31, where a 32-bit index would wrap. The reference
 * computes the same rows alone, in ordinary tensors. */
#include <math.h>

#include "tests/kernels/suite.h"
#include "tests/support/support.h"

static bool is_reference(Device *dev) {
    return device_info(dev)->kind == DEVICE_REFERENCE;
}

static Arena large_arena(Device *dev, size_t bytes) {
    Arena arena;
    Error err;
    assert_ok(device_arena(dev, MEMORY_DEVICE, bytes + MIB, &arena, &err), &err);
    return arena;
}

static void copy_each_row(Device *dev, Tensor to, Tensor from) {
    for (int64_t row = 0; row < from.rows; row++)
        device_copy(dev, STREAM_COMPUTE, tensor_at(to, row, 0), tensor_at(from, row, 0),
                    tensor_bytes(tensor_rows(from, row, 1)));
}

/* ---- Nine rows a gibibyte apart, with nothing touched in between. The last is past element 2^31
 * in fp32, and past 2^32 in bf16. ---- */

enum { ROWS = 9, COLS = 32, SLOT_BYTES = 512, SLOTS = 64 };
#define PITCH_BYTES (GIB + (size_t)SLOTS * SLOT_BYTES)

typedef struct {
    Trial *trial;
    Device *dev;
    DType dtype;
    char *next_slot; /* NULL on the reference */
    int slots;
} Spread;

static Tensor spread(Spread *s, DType dtype, int64_t cols) {
    Tensor near = trial_random(s->trial, dtype, ROWS, cols, 1);
    trial_device(s->trial);
    if (!s->next_slot) return near;
    assert_true(++s->slots <= SLOTS);
    Tensor far = {s->next_slot, dtype, ROWS, cols, (int64_t)(PITCH_BYTES / dtype_size(dtype))};
    s->next_slot += SLOT_BYTES;
    copy_each_row(s->dev, far, near);
    return far;
}

/* Gives the reference's values. */
static Tensor expect_rows(Trial *t, const char *name, Tensor far, Tolerance tolerance) {
    Tensor near = trial_nans(t, far.dtype, far.rows, far.cols);
    copy_each_row(trial_device(t), near, far);
    trial_expect(t, name, near, tolerance);
    return near;
}

/* On the reference a result is one of the trial's own tensors, which must be told so. */
static void expect(Spread *s, const char *name, Tensor result, Tolerance tolerance) {
    if (!s->next_slot) trial_read(s->trial, result);
    expect_rows(s->trial, name, result, tolerance);
}

static Tensor dense_nans(Trial *t, int64_t rows, int64_t cols) {
    return tensor_carve(trial_nans(t, DTYPE_F32, 1, rows * cols), 0, rows, cols);
}

static Tensor indices(Trial *t) {
    return trial_row_of(t, DTYPE_I32, ROWS, (int32_t[]){0, 0, 3, 4, 4, 7, 8, 8, 8});
}

static void products(Spread *s) {
    Tensor square = spread(s, s->dtype, ROWS), x = spread(s, s->dtype, COLS);
    Tensor nt = spread(s, s->dtype, ROWS), nn = spread(s, s->dtype, COLS);
    Tensor tn = spread(s, DTYPE_F32, COLS), w = spread(s, s->dtype, COLS);
    matmul(s->dev, &(Matmul){MATMUL_NT, nt, .a = x, .b = w});
    matmul(s->dev, &(Matmul){MATMUL_NN, nn, .a = square, .b = x});
    matmul(s->dev, &(Matmul){MATMUL_TN, tn, square, x, .addend = tn});
    expect(s, "NT", nt, fp32_tolerance(COLS, sqrt(COLS)));
    expect(s, "NN", nn, fp32_tolerance(ROWS, sqrt(ROWS)));
    expect(s, "TN", tn, fp32_tolerance(ROWS, sqrt(ROWS)));
}

static void rows_and_loss(Spread *s) {
    Trial *t = s->trial;
    Tensor index = indices(t), sums = trial_zeros(t, DTYPE_F32, 1, COLS);
    Tensor scores = dense_nans(t, ROWS, SCORE_COUNT);
    Tensor x = spread(s, s->dtype, COLS), gathered = spread(s, s->dtype, COLS);
    Tensor table = spread(s, DTYPE_F32, COLS), wide = spread(s, DTYPE_F32, COLS);
    gather_rows(s->dev, gathered, x, index);
    scatter_add_rows(s->dev, table, x, index);
    column_sum(s->dev, sums, x);
    convert(s->dev, wide, x, 1, ACCUMULATE);
    cross_entropy(s->dev, scores, x, index, 1);
    trial_expect(t, "sums", sums, fp32_tolerance(ROWS, sqrt(ROWS)));
    trial_expect(t, "scores", scores, fp32_tolerance(COLS, 1));
    expect(s, "gathered", gathered, EXACTLY);
    expect(s, "table", table, fp32_tolerance(ROWS, 1));
    expect(s, "converted", wide, EXACTLY);
    expect(s, "dlogits", x, fp32_tolerance(COLS, 0));
}

static void norms_and_activations(Spread *s) {
    Trial *t = s->trial;
    Tensor weight = trial_random(t, s->dtype, 1, COLS, 1), rstd = dense_nans(t, 1, ROWS);
    Tensor stats = dense_nans(t, ROWS, NORM_STATS), x = spread(s, s->dtype, COLS);
    Tensor rms = spread(s, s->dtype, COLS), layer = spread(s, s->dtype, COLS);
    Tensor gated = spread(s, s->dtype, COLS / 2), gelu = spread(s, s->dtype, COLS);
    rmsnorm(s->dev, &(RmsNorm){rms, rstd, .x = x, .weight = weight, .eps = 1e-5F});
    layernorm(s->dev, &(LayerNorm){layer, stats, .x = x, .eps = 1e-5F});
    swiglu(s->dev, gated, x);
    activate(s->dev, &(Activation){.kind = ACTIVATION_GELU}, gelu, x);
    trial_read(t, rstd);
    trial_read(t, stats);
    expect(s, "rmsnorm", rms, fp32_tolerance(COLS, 0));
    expect(s, "layernorm", layer, fp32_tolerance(COLS, 1));
    expect(s, "swiglu", gated, fp32_tolerance(1, 1));
    expect(s, "gelu", gelu, fp32_tolerance(1, 1));
}

static void attention_rows(Spread *s) {
    Tensor offsets = trial_row_of(s->trial, DTYPE_I32, 2, (int32_t[]){0, ROWS});
    Attention op = {1,
                    1,
                    COLS,
                    0.2F,
                    .q_offsets = offsets,
                    .k_offsets = offsets,
                    .max_q_length = ROWS,
                    .max_k_length = ROWS,
                    .lse = dense_nans(s->trial, 1, ROWS)};
    op.q = spread(s, s->dtype, COLS);
    op.k = spread(s, s->dtype, COLS);
    op.v = spread(s, s->dtype, COLS);
    op.out = spread(s, s->dtype, COLS);
    attention(s->dev, &op);
    Tolerance tolerance = fp32_tolerance(COLS + ROWS, 1);
    trial_expect(s->trial, "lse", op.lse, tolerance);
    if (s->dtype == DTYPE_BF16) tolerance.relative += 2 * BF16_ROUNDOFF; /* as in test_attention */
    expect(s, "attention", op.out, tolerance);
}

static void spread_scene(Trial *t, DType dtype, const void *spec) {
    (void)spec;
    Spread s = {t, trial_device(t), dtype, NULL, 0};
    Arena arena = {0};
    if (!is_reference(s.dev)) {
        size_t bytes = (ROWS - 1) * PITCH_BYTES + (size_t)SLOTS * SLOT_BYTES;
        arena = large_arena(s.dev, bytes);
        s.next_slot = arena_tensor(&arena, DTYPE_U8, 1, (int64_t)bytes).data;
    }
    products(&s);
    rows_and_loss(&s);
    norms_and_activations(&s);
    attention_rows(&s);
    device_arena_free(s.dev, MEMORY_DEVICE, &arena);
}

static void need_room(size_t bytes) {
#ifdef __SANITIZE_ADDRESS__
    skip_because("ASan would write a shadow of all the untouched memory");
#endif
    if (device_free_bytes(suite_session()->tested.dev) < bytes)
        skip_because(format("it needs %zu GiB of free memory", bytes / GIB));
}

static void l6_rows_far_apart(void) {
    need_room(9 * GIB);
    trial_run(spread_scene, NULL, PLAY_ONCE, "9 rows, 1 GiB apart");
}

/* ---- Llama 3's logits for 16,750 tokens, of which all but the last few are zeros ---- */

static void logits_scene(Trial *t, DType dtype, const void *spec) {
    enum { LAST = 8, WIDTH = 16, VOCAB = 128256 };
    (void)spec;
    Tensor last_x = trial_random(t, dtype, LAST, WIDTH, 0.25);
    Tensor head = trial_random(t, dtype, VOCAB, WIDTH, 1);
    Device *dev = trial_device(t);
    int64_t tokens = is_reference(dev) ? LAST : 16750, first = tokens - LAST;
    Arena arena = large_arena(dev, (size_t)tokens * (VOCAB + 64) * dtype_size(dtype));
    Tensor x = arena_tensor(&arena, dtype, tokens, WIDTH);
    Tensor targets = arena_tensor(&arena, DTYPE_I32, 1, tokens);
    Tensor scores = arena_tensor(&arena, DTYPE_F32, tokens, SCORE_COUNT);
    Tensor logits = arena_tensor(&arena, dtype, tokens, VOCAB);
    device_zero(dev, STREAM_COMPUTE, x.data, tensor_bytes(x));
    device_zero(dev, STREAM_COMPUTE, targets.data, tensor_bytes(targets));
    copy_each_row(dev, tensor_rows(x, first, LAST), last_x);

    matmul(dev, &(Matmul){MATMUL_NT, logits, .a = x, .b = head});
    Tensor last_logits = tensor_rows(logits, first, LAST);
    copy_each_row(dev, last_logits,
                  expect_rows(t, "logits", last_logits, fp32_tolerance(WIDTH, 1)));
    cross_entropy(dev, scores, logits, targets, 1);
    expect_rows(t, "scores", tensor_rows(scores, first, LAST), fp32_tolerance(VOCAB, 1));
    expect_rows(t, "dlogits", last_logits, fp32_tolerance(VOCAB, 0));
    device_arena_free(dev, MEMORY_DEVICE, &arena);
}

/* Too slow for the simulator, and for more than one of the CPU's instruction sets. */
static void l6_logits_of_a_long_batch(void) {
    const Session *session = suite_session();
    const DeviceInfo *info = device_info(session->tested.dev);
    if (!suite_wants_large_cases()) return;
    if (info->kind == DEVICE_CUDA ? session->simulated : !strstr(info->name, "avx2"))
        skip_because("it runs on a real GPU, and with AVX2");
    need_room((2 * dtype_size(session->dtype) + 1) * GIB);
    trial_run(logits_scene, NULL, PLAY_ONCE, "16750 x 128256");
}

int main(int argc, char **argv) {
    static const KernelTest tests[] = {
        KERNEL_TEST(l6_rows_far_apart),
        KERNEL_TEST(l6_logits_of_a_long_batch),
    };
    return suite_main(argc, argv, tests, COUNT_OF(tests), OWN_KERNELS);
}
