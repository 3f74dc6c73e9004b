/* What is particular to the CPU back end: its levels, the limits of its scratch memory, its ways of
 * sharing out work, and its arithmetic near the ends of fp32. */
#include <float.h>
#include <math.h>

#include "kernels/cpu/cpu.h"
#include "kernels/reference/reference.h"
#include "tests/kernels/compare.h"
#include "tests/support/support.h"

#ifndef SOFT_ISAS
#define SOFT_ISAS ""
#endif

static const char *const levels[] = {"amx", "avx512bf16", "avx512", "avx2", "plain"};
static Arena arena;

static Device *open_level(void **state, int threads) {
    Error err;
    Device *dev =
        device_open(&(DeviceOptions){DEVICE_CPU, .threads = threads, .isa = *state}, &err);
    if (!dev) skip_because(err.message);
    arena_release(&arena, 0);
    return dev;
}

static Tensor filled(DType dtype, int64_t rows, int64_t cols, double value) {
    Tensor t = arena_tensor(&arena, dtype, rows, cols);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t col = 0; col < cols; col++) put(t, row, col, value);
    return t;
}

static Tensor noise(DType dtype, int64_t rows, int64_t cols, uint64_t key) {
    Tensor t = arena_tensor(&arena, dtype, rows, cols);
    for (int64_t i = 0; i < rows * cols; i++)
        put(t, i / cols, i % cols, 2 * random_unit(key, (uint64_t)i) - 1);
    return t;
}

static void expect_close(Tensor got, Tensor want, Tolerance tolerance) {
    Verdict verdict = compare_tensors(got, want, tolerance);
    if (verdict.problem[0]) fail_test("%s", verdict.problem);
}

/* ---- Products. Rows of A and columns of B repeat, so few exact sums give every output. ---- */

enum { A_PERIOD = 7, B_PERIOD = 11 };

static int small_integer(int period, int64_t lane, int64_t k) {
    return (int)(random_at((uint64_t)(period * 100 + lane % period), (uint64_t)k) % 9) - 4;
}

static Tensor periodic(DType dtype, int period, int64_t lanes, int64_t depth, bool transposed) {
    Tensor t = arena_tensor(&arena, dtype, transposed ? depth : lanes, transposed ? lanes : depth);
    for (int64_t lane = 0; lane < lanes; lane++)
        for (int64_t k = 0; k < depth; k++)
            put(t, transposed ? k : lane, transposed ? lane : k, small_integer(period, lane, k));
    return t;
}

static void check_product(Device *dev, DType dtype, MatmulLayout layout, const int shape[3]) {
    int m = shape[0], n = shape[1], k = shape[2];
    int sums[A_PERIOD][B_PERIOD] = {0};
    for (int i = 0; i < A_PERIOD * B_PERIOD; i++)
        for (int d = 0; d < k; d++)
            sums[i % A_PERIOD][i % B_PERIOD] +=
                small_integer(A_PERIOD, i, d) * small_integer(B_PERIOD, i, d);

    arena_release(&arena, 0);
    Matmul op = {layout, filled(dtype, m, n, NAN), .bias = filled(dtype, 1, n, 2),
                 .addend = filled(dtype, m, n, 3)};
    op.a = periodic(dtype, A_PERIOD, m, k, layout == MATMUL_TN);
    op.b = periodic(dtype, B_PERIOD, n, k, layout != MATMUL_NT);
    matmul(dev, &op);
    for (int row = 0; row < m; row++)
        for (int col = 0; col < n; col++) {
            float want = (float)(sums[row % A_PERIOD][col % B_PERIOD] + 5);
            if (dtype == DTYPE_BF16) want = bf16_to_float(bf16_from_float(want));
            if (get(op.out, row, col) != want)
                fail_test("%dx%dx%d in layout %d, %s: (%d, %d) is %g, not %g", m, n, k, layout,
                          dtype_name(dtype), row, col, get(op.out, row, col), want);
        }
}

static void products_cross_every_block_limit(void **state) {
    /* Taller than the partial sums; wider than a block; one slice as deep as a slice can be. */
    static const int shapes[][3] = {{1001, 70, 1187}, {67, 1030, 1216}, {64, 900, 1152}};
    static const struct {
        int threads;
        int64_t l2_bytes;
    } machines[] = {{1, 16 << 20}, {13, 256 << 10}};
    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        Device *dev = open_level(state, machines[i].threads);
        cpu_of(dev)->l2_bytes = machines[i].l2_bytes;
        for (size_t j = 0; j < COUNT_OF(shapes); j++)
            for (MatmulLayout layout = MATMUL_NT; layout <= MATMUL_TN; layout++)
                check_product(dev, (layout + i + j) % 3 ? DTYPE_BF16 : DTYPE_F32, layout,
                              shapes[j]);
        device_close(dev);
    }
}

/* ---- Attention ---- */

/* Gives dq, dk and dv of one causal sequence with two heads, one under the other. */
static Tensor attention_gradients(Device *dev, DType dtype, int queries, int keys, int size) {
    int32_t q_offsets[] = {0, queries}, k_offsets[] = {0, keys};
    Attention op = {
        2, 1, size, .scale = 0.25F, .causal = true, .max_q_length = queries, .max_k_length = keys};
    op.q_offsets = tensor_view(q_offsets, DTYPE_I32, 1, 2);
    op.k_offsets = tensor_view(k_offsets, DTYPE_I32, 1, 2);
    op.q = noise(dtype, queries, 2L * size, 1);
    op.k = noise(dtype, keys, size, 2);
    op.v = noise(dtype, keys, size, 3);
    op.out = filled(dtype, queries, 2L * size, NAN);
    op.lse = filled(DTYPE_F32, 2, queries, NAN);
    Tensor all = filled(dtype, 2L * queries + 2L * keys, size, NAN);
    AttentionGrad grad = {tensor_carve(all, 0, queries, 2L * size),
                          tensor_rows(all, 2L * queries, keys),
                          tensor_rows(all, 2L * queries + keys, keys),
                          noise(dtype, queries, 2L * size, 4), filled(DTYPE_F32, 2, queries, NAN)};
    attention(dev, &op);
    attention_backward(dev, &op, &grad);
    return all;
}

static void whole_and_split_attention_give_the_same_bits(void **state) {
    Device *one = open_level(state, 1), *many = open_level(state, 8);
    for (DType dtype = DTYPE_F32; dtype <= DTYPE_BF16; dtype++) {
        Tensor whole = attention_gradients(one, dtype, 301, 450, 32);
        Tensor split = attention_gradients(many, dtype, 301, 450, 32);
        assert_true(isfinite(get(whole, 0, 0)));
        assert_memory_equal(whole.data, split.data, tensor_bytes(whole));
    }
    device_close(one);
    device_close(many);
}

static void attention_takes_more_keys_than_its_scratch(void **state) {
    Device *dev = open_level(state, 1), *reference = reference_open();
    /* The last that fits, and the first that does not. */
    for (int keys = 1664; keys <= 1665; keys++)
        expect_close(attention_gradients(dev, DTYPE_F32, 3, keys, 256),
                     attention_gradients(reference, DTYPE_F32, 3, keys, 256),
                     fp32_tolerance(keys, 0));
    device_close(dev);
    device_close(reference);
}

/* ---- Rows ---- */

static void sums_may_be_wider_than_the_scratch(void **state) {
    Device *dev = open_level(state, 2);
    int64_t width = CPU_SCRATCH_BYTES / sizeof(float) + 3;
    Tensor sums = filled(DTYPE_F32, 1, width, 1);
    column_sum(dev, sums, filled(DTYPE_BF16, 2, width, 3));
    expect_close(sums, filled(DTYPE_F32, 1, width, 7), EXACTLY);
    device_close(dev);
}

/* Beside a target of 0, the gradient of a very negative logit is its exponential. */
static void exp_is_within_two_ulp(void **state) {
    enum { COUNT = 100000 };
    Device *dev = open_level(state, 1);
    Tensor logits = filled(DTYPE_F32, 1, COUNT, 0);
    float *values = logits.data, *inputs = filled(DTYPE_F32, 1, COUNT, 0).data;
    for (int i = 1; i < COUNT; i++) values[i] = inputs[i] = -87 + 57 * (float)i / COUNT;
    int32_t target = 0;
    cross_entropy(dev, filled(DTYPE_F32, 1, SCORE_COUNT, 0), logits,
                  tensor_view(&target, DTYPE_I32, 1, 1), 1);
    for (int i = 1; i < COUNT; i++) {
        double want = exp((double)inputs[i]);
        if (!(fabs(values[i] - want) <= 2 * FLT_EPSILON * want))
            fail_test("exp gave %.9g, not %.9g", values[i], want);
    }
    device_close(dev);
}

static void the_caller_keeps_its_denormals(void **state) {
    Device *dev = open_level(state, 1);
    column_sum(dev, filled(DTYPE_F32, 1, 4, 0), filled(DTYPE_F32, 4, 4, 1));
    volatile float smallest_normal = FLT_MIN;
    assert_int_equal(float_bits(smallest_normal / 2), 0x400000);
    device_close(dev);
}

static void an_unknown_level_is_refused(void **state) {
    (void)state;
    Error err;
    DeviceOptions options = {DEVICE_CPU, .threads = 1, .isa = "sse9"};
    assert_refused(device_open(&options, &err), &err, "unknown instruction set \"sse9\"");
}

static void a_wrong_matrix_unit_is_left_unused(void **state) {
    (void)state;
    Error err;
    DeviceOptions best = {DEVICE_CPU, .threads = 2}, amx = {DEVICE_CPU, .threads = 2, .isa = "amx"};
    if (!strstr(SOFT_ISAS, "amx")) skip_because("only the emulated AMX can be made to go wrong");
    Device *sound = device_open(&best, &err);
    assert_contains(device_info(sound)->name, "(amx,");
    setenv("SOFT_AMX_FAULT", "1", 1);
    Device *fallback = device_open(&best, &err), *forced = device_open(&amx, &err);
    unsetenv("SOFT_AMX_FAULT");
    assert_contains(device_info(fallback)->name, "(avx512");
    assert_refused(forced, &err, "cannot run the amx kernels");
    device_close(sound);
    device_close(fallback);
}

int main(void) {
    static const struct CMUnitTest per_level[] = {
        cmocka_unit_test(products_cross_every_block_limit),
        cmocka_unit_test(whole_and_split_attention_give_the_same_bits),
        cmocka_unit_test(attention_takes_more_keys_than_its_scratch),
        cmocka_unit_test(sums_may_be_wider_than_the_scratch),
        cmocka_unit_test(exp_is_within_two_ulp),
        cmocka_unit_test(the_caller_keeps_its_denormals),
    };
    enum { GENERAL = 2 };
    struct CMUnitTest tests[GENERAL + COUNT_OF(levels) * COUNT_OF(per_level)] = {
        cmocka_unit_test(an_unknown_level_is_refused),
        cmocka_unit_test(a_wrong_matrix_unit_is_left_unused)};
    for (size_t i = 0; i + GENERAL < COUNT_OF(tests); i++) {
        const char *level = levels[i / COUNT_OF(per_level)];
        struct CMUnitTest *test = &tests[GENERAL + i];
        *test = per_level[i % COUNT_OF(per_level)];
        test->name = format("%s on %s", test->name, level);
        test->initial_state = (void *)level;
    }
    static _Alignas(ARENA_ALIGNMENT) char memory[32 << 20];
    arena = arena_over(memory, sizeof memory, NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
