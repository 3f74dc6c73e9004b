/* NF4 and the 8-bit moments on the host, and in the reference back end, against bitsandbytes. The
 * fixture is made by tests/reference/make_format_fixture.py. */
#include "base/threads.h"
#include "tests/kernels/fixture.h"

static void expect_bytes(const uint8_t *bytes, const char *name) {
    Tensor got = zeros_like(load(name));
    for (int64_t i = 0; i < got.cols; i++) put(got, 0, i, bytes[i]);
    expect_within(got, name, EXACTLY);
}

static void expect_floats(const float *values, const char *name) {
    expect_within(tensor_view((void *)values, DTYPE_F32, 1, load(name).cols), name, EXACTLY);
}

static Nf4 quantized(Tensor values, bool double_quant, ThreadPool *pool) {
    Nf4 w = {NULL, values.rows, values.cols, double_quant};
    w.data = zeros(DTYPE_U8, 1, (int64_t)nf4_bytes(w)).data;
    memset(w.data, pool ? 0xff : 0, nf4_bytes(w));
    nf4_quantize(w, values, pool);
    return w;
}

static void expect_dequantized(Nf4 w, const char *name) {
    Tensor out = zeros(DTYPE_BF16, w.rows, w.cols);
    nf4_dequantize(dev, out, w, 0);
    expect_within(out, name, EXACTLY);
}

static void tables(void **state) {
    (void)state;
    expect_floats(nf4_levels, "nf4.levels");
    expect_floats(dynamic8_values(MOMENT_M), "adamw.m_map");
    expect_floats(dynamic8_values(MOMENT_V), "adamw.v_map");
}

static void nf4_with_fp32_scales(void **state) {
    (void)state;
    Nf4 w = quantized(load("nf4.weight"), false, NULL);
    expect_bytes(nf4_parts(w).codes, "nf4.codes");
    expect_floats(nf4_parts(w).scales, "nf4.single.scales");
    expect_dequantized(w, "nf4.single.values");
}

static void nf4_double_quantized(void **state) {
    (void)state;
    Nf4 w = quantized(load("nf4.weight"), true, NULL);
    Nf4Parts parts = nf4_parts(w);
    expect_bytes(parts.codes, "nf4.codes");
    expect_bytes(parts.scale_codes, "nf4.double.scales");
    /* PyTorch sums the mean in fp32. */
    expect(tensor_view(parts.mean, DTYPE_F32, 1, 1), "nf4.mean");
    expect(tensor_view(parts.scales, DTYPE_F32, 1, 2), "nf4.groups");
    expect_dequantized(w, "nf4.double.values");
}

static void nf4_bytes_do_not_depend_on_threads_or_dtype(void **state) {
    (void)state;
    Tensor wide = load("nf4.weight"), narrow = zeros(DTYPE_BF16, wide.rows, wide.cols);
    convert(dev, narrow, wide, 1, OVERWRITE);
    ThreadPool *pool = pool_create(3);
    for (int double_quant = 0; double_quant < 2; double_quant++) {
        Nf4 w = quantized(wide, double_quant, NULL);
        assert_memory_equal(quantized(narrow, double_quant, pool).data, w.data, nf4_bytes(w));
    }
    pool_free(pool);
}

static void adamw_with_8bit_moments(void **state) {
    (void)state;
    Tensor weight = load("adamw.start"), grads = load("adamw.grads");
    int64_t count = weight.cols, blocks = moment_blocks(count);
    AdamTensors t = {weight, .m = zeros(DTYPE_U8, 1, count), .v = zeros(DTYPE_U8, 1, count),
                     .m_scales = zeros(DTYPE_F32, 1, blocks),
                     .v_scales = zeros(DTYPE_F32, 1, blocks)};
    AdamSettings settings = {0.1, 0.9, 0.99, 1e-8, 0.1, 0};
    AdamState adam = {0};
    for (int64_t step = 0; step < grads.rows; step++) {
        t.grad = tensor_rows(grads, step, 1);
        adamw_prepare(dev, &adam, &settings);
        adamw(dev, &t, &adam, &settings);
    }
    expect(weight, "adamw.weight");
    expect_bytes(t.m.data, "adamw.m");
    expect_bytes(t.v.data, "adamw.v");
    expect(t.m_scales, "adamw.m_scales");
    expect(t.v_scales, "adamw.v_scales");
}

/* What lets a checkpoint hold them as fp32 and still resume bit for bit. */
static void decoded_moments_encode_to_the_same_bytes(void **state) {
    (void)state;
    enum { COUNT = 2 * MOMENT_BLOCK + 9, BLOCKS = 3 };
    for (uint64_t seed = 0; seed < 400; seed++) {
        Dynamic8 map = seed % 2 ? MOMENT_M : MOMENT_V;
        float values[COUNT], scales[2][BLOCKS];
        uint8_t codes[2][COUNT];
        double size = pow(10, 30 - 70 * random_unit(seed, COUNT));
        for (uint64_t i = 0; i < COUNT; i++) {
            values[i] = (float)(size * pow(10, -9 * random_unit(seed, i)));
            if (map == MOMENT_M && random_at(seed, i) % 2) values[i] = -values[i];
        }
        for (int round = 0; round < 2; round++) {
            moments_encode(map, codes[round], scales[round], values, COUNT);
            moments_decode(map, values, codes[round], scales[round], COUNT);
        }
        assert_memory_equal(codes[0], codes[1], sizeof codes[0]);
        assert_memory_equal(scales[0], scales[1], sizeof scales[0]);
    }
}

static void the_largest_m_and_a_small_v_survive(void **state) {
    (void)state;
    float m[] = {0.25F, -3}, v[] = {1e-12F, 0, 1}, scale;
    uint8_t codes[3];
    moments_encode(MOMENT_M, codes, &scale, m, 2);
    moments_decode(MOMENT_M, m, codes, &scale, 2);
    assert_true(m[0] > 0.24 && m[0] < 0.26 && m[1] == -3);
    moments_encode(MOMENT_V, codes, &scale, v, 3);
    moments_decode(MOMENT_V, v, codes, &scale, 3);
    assert_true(v[0] > 0 && v[1] == 0 && v[2] == 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tables),
        cmocka_unit_test(nf4_with_fp32_scales),
        cmocka_unit_test(nf4_double_quantized),
        cmocka_unit_test(nf4_bytes_do_not_depend_on_threads_or_dtype),
        cmocka_unit_test(adamw_with_8bit_moments),
        cmocka_unit_test(decoded_moments_encode_to_the_same_bytes),
        cmocka_unit_test(the_largest_m_and_a_small_v_survive),
    };
    open_fixture("tests/fixtures/kernels/bitsandbytes.safetensors");
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    close_fixture();
    return failures;
}
