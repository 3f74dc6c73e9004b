/* The gradient norm, clipping, skipped steps and AdamW. */
#include <math.h>

#include "base/alloc.h"
#include "tests/kernels/suite.h"

typedef struct {
    AdamTensors tensors;
    Tensor state; /* an AdamState */
} Optimizer;

/* Starts from the master weights in `masters`, with moments of zero. */
static Optimizer make_optimizer(Trial *t, DType dtype, Tensor masters, int64_t updates) {
    int64_t count = masters.cols;
    AdamState state = {.updates = updates};
    Optimizer o = {.tensors.weight = masters};
    o.state = trial_row_of(t, DTYPE_U64, sizeof state / sizeof(uint64_t), &state);
    o.tensors.grad = trial_zeros(t, DTYPE_F32, 1, count);
    o.tensors.m = trial_zeros(t, DTYPE_F32, 1, count);
    o.tensors.v = trial_zeros(t, DTYPE_F32, 1, count);
    if (dtype == DTYPE_F32) return o;

    o.tensors.weight = trial_nans(t, DTYPE_BF16, 1, count);
    o.tensors.remainder = trial_nans(t, DTYPE_I16, 1, count);
    const float *values = trial_edit(t, masters).data;
    Bf16 *weights = trial_edit(t, o.tensors.weight).data;
    int16_t *remainders = trial_edit(t, o.tensors.remainder).data;
    for (int64_t i = 0; i < count; i++) {
        weights[i] = master_weight(values[i]);
        remainders[i] = master_remainder(values[i]);
    }
    return o;
}

/* The caller frees the data. */
static Tensor read_masters(Trial *t, const AdamTensors *tensors) {
    Tensor weight = trial_read(t, tensors->weight);
    float *masters = NEW_ARRAY(float, weight.cols + 1);
    if (weight.dtype == DTYPE_F32) {
        memcpy(masters, weight.data, tensor_bytes(weight));
    } else {
        const int16_t *remainders = trial_read(t, tensors->remainder).data;
        for (int64_t i = 0; i < weight.cols; i++)
            masters[i] = master_join(((const Bf16 *)weight.data)[i], remainders[i]);
    }
    return tensor_view(masters, DTYPE_F32, 1, weight.cols);
}

static void fill(Trial *t, Tensor tensor, double value) {
    Tensor host = trial_edit(t, tensor);
    for (int64_t row = 0; row < host.rows; row++)
        for (int64_t col = 0; col < host.cols; col++) put(host, row, col, value);
}

static void sum_squares_scene(Trial *t, DType dtype, const void *spec) {
    int count = *(const int *)spec;
    double start = 2.5, total;
    Tensor on_device = trial_row_of(t, DTYPE_U64, 1, &start);
    Tensor x = trial_random(t, dtype, 1, count, 1), y = trial_random(t, dtype, 1, 3 * 7L, 1);
    sum_squares(trial_device(t), on_device.data, x);
    sum_squares(trial_device(t), on_device.data, tensor_carve(y, 0, 3, 7));
    memcpy(&total, trial_read(t, on_device).data, sizeof total);
    /* Billions of terms must be added in blocks or in fp64, so the count earns no allowance. */
    trial_expect_number(t, "total", total, fp32_tolerance(1024, 0));
}

static void sums_of_squares(void) {
    static const int counts[] = {0, 1, 3, 64, 255, 1027, 70001, 1200003, 40000001};
    for (size_t i = 0; i < COUNT_OF(counts) - !suite_wants_large_cases(); i++)
        trial_run(sum_squares_scene, &counts[i], counts[i] < 100000 ? PLAY_LAYOUTS : PLAY_ONCE,
                  "%d values", counts[i]);
}

typedef struct {
    int count, steps;
    AdamSettings settings;
    double grad_rms;
    int64_t earlier_updates;
    float poison; /* if not 0, one gradient of the second step */
} Spec;

/* A rate this large makes the update, and not just the weight, show in the comparison. */
static const AdamSettings brisk = {0.1, 0.9, 0.999, 1e-8, 0.1, 1};

static void expect_state(Trial *t, const Optimizer *o, int64_t updates, bool skipped) {
    AdamState state;
    memcpy(&state, trial_read(t, o->state).data, sizeof state);
    trial_require(t, state.grad_squares == 0, "the sum of squares is not cleared");
    trial_require(t, !!state.skip == skipped, "skip is %d", state.skip);
    trial_require(t, state.updates == updates, "updates is %ld, not %ld", state.updates, updates);
    trial_require(t, !isfinite(state.grad_norm) == skipped, "the norm is %g", state.grad_norm);
    if (skipped) return;
    trial_expect_number(t, "grad_norm", state.grad_norm, fp32_tolerance(1024, 0));
    trial_expect_number(t, "grad_scale", state.grad_scale, fp32_tolerance(1024, 0));
    trial_expect_number(t, "m_correction", state.m_correction, fp32_tolerance(1, 0));
    trial_expect_number(t, "v_correction", state.v_correction, fp32_tolerance(1, 0));
}

static void expect_tensors(Trial *t, const AdamTensors *tensors, bool skipped) {
    trial_expect(t, "grad", tensors->grad, EXACTLY);
    if (skipped) return; /* The rest is no result then, and must keep its bits. */
    Tensor masters = read_masters(t, tensors);
    trial_expect_host(t, "weight", masters, fp32_tolerance(1, 1));
    free(masters.data);
    /* The moments inherit the error of the clipping factor; v inherits it twice. */
    trial_expect(t, "m", tensors->m, fp32_tolerance(1024, 0));
    trial_expect(t, "v", tensors->v, fp32_tolerance(4096, 0));
}

static void steps_scene(Trial *t, DType dtype, const void *spec) {
    const Spec *s = spec;
    int64_t updates = s->earlier_updates;
    Optimizer o = make_optimizer(t, dtype, trial_random(t, DTYPE_F32, 1, s->count, 1), updates);
    AdamState *state = o.state.data;
    for (int step = 0; step < s->steps; step++) {
        bool skipped = step == 1 && s->poison != 0;
        uint64_t key = trial_draw(t, UINT64_MAX);
        Tensor grad = trial_edit(t, o.tensors.grad);
        for (int i = 0; i < s->count; i++)
            put(grad, 0, i, s->grad_rms * sqrt(12) * (random_unit(key, (uint64_t)i) - 0.5));
        if (skipped) put(grad, 0, s->count - 2, s->poison);

        Device *dev = trial_device(t);
        sum_squares(dev, &state->grad_squares, o.tensors.grad);
        adamw_prepare(dev, state, &s->settings);
        adamw(dev, &o.tensors, state, &s->settings);
        updates += !skipped;
        expect_state(t, &o, updates, skipped);
        expect_tensors(t, &o.tensors, skipped);
    }
}

static void adamw_sizes(void) {
    static const int counts[] = {0, 1, 7, 64, 1027, 70001};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        trial_run(steps_scene, &(Spec){counts[i], 2, brisk, .grad_rms = 1}, PLAY_LAYOUTS,
                  "%d values", counts[i]);
    trial_run(steps_scene, &(Spec){80, 1, brisk, .grad_rms = 1}, PLAY_ALL, "80 values");
    if (suite_wants_large_cases())
        trial_run(steps_scene, &(Spec){6000003, 2, brisk, .grad_rms = 1}, PLAY_ONCE, "large");
}

static void adamw_settings(void) {
    const struct {
        const char *name;
        Spec spec;
    } cases[] = {
        {"under the clipping limit", {301, 4, brisk, .grad_rms = 0.01}},
        {"no clipping or decay", {301, 4, {0.1, 0.9, 0.999, 1e-8, 0, 0}, .grad_rms = 50}},
        {"eps matters", {301, 4, {0.1, 0.8, 0.95, 1e-6, 0.5, 1}, .grad_rms = 1e-6}},
        {"tiny clipping limit", {301, 2, {0.1, 0.9, 0.999, 1e-8, 0, 1e-6}, .grad_rms = 1e-7}},
        {"no momentum", {301, 2, {0.1, 0, 0.99, 1e-8, 0.1, 1}, .grad_rms = 1}},
        {"rate of zero", {301, 2, {0, 0.9, 0.999, 1e-8, 0.1, 1}, .grad_rms = 1}},
        {"gradients of zero", {301, 2, brisk, .grad_rms = 0}},
        {"after 700 updates", {301, 2, brisk, .grad_rms = 1, .earlier_updates = 700}},
        {"after 2^33 updates", {301, 2, brisk, .grad_rms = 1, .earlier_updates = 1L << 33}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        trial_run(steps_scene, &cases[i].spec, PLAY_ONCE, "%s", cases[i].name);
}

/* The step in the middle changes nothing but the gradients, and the next goes on from the first. */
static void non_finite_norm_skips_the_step(void) {
    static const float poisons[] = {INFINITY, -INFINITY, NAN};
    for (size_t i = 0; i < COUNT_OF(poisons); i++)
        for (int clip = 0; clip < 2; clip++) {
            Spec s = {1027, 3, brisk, .grad_rms = 1, .poison = poisons[i]};
            s.settings.max_grad_norm = clip;
            trial_run(steps_scene, &s, PLAY_LAYOUTS, "%g, limit %d", poisons[i], clip);
        }
}

typedef struct {
    int count;
    bool fresh;  /* codes and scales start as zeros */
    double size; /* of the largest gradients; the others reach eight decades below */
    bool skipped;
} CodedSpec;

static void fill_decades(Trial *t, float *values, const CodedSpec *s) {
    for (int i = 0; i < s->count; i++) {
        double size = s->size * pow(10, -8e-6 * (double)trial_draw(t, 1000000));
        values[i] = i % 29 == 28 ? 0 : (float)(trial_draw(t, 2) ? size : -size);
    }
}

/* Gives the codes and their fp32 twin the same values. */
static void start_moments(Trial *t, Dynamic8 map, Tensor codes, Tensor scales, Tensor twin,
                          const CodedSpec *s) {
    float *values = trial_edit(t, twin).data, *host_scales = trial_edit(t, scales).data;
    fill_decades(t, values, s);
    for (int i = 0; map == MOMENT_V && i < s->count; i++) values[i] *= values[i];
    moments_encode(map, trial_edit(t, codes).data, host_scales, values, s->count);
    moments_decode(map, values, trial_edit(t, codes).data, host_scales, s->count);
}

/* Each value lies between the midpoints around its code, give or take fp32's rounding. */
static void require_nearest(Trial *t, Dynamic8 map, Tensor codes, Tensor scales, Tensor twin) {
    const uint8_t *code = trial_read(t, codes).data;
    const float *table = dynamic8_values(map);
    Tensor exact = trial_read(t, twin), scale = trial_read(t, scales);
    for (int64_t i = 0; i < codes.cols; i++) {
        double by = get(scale, 0, i / MOMENT_BLOCK), x = by == 0 ? 0 : get(exact, 0, i) / by;
        int c = code[i], lowest = map == MOMENT_V && x > 0;
        double below = c <= lowest ? -INFINITY : (table[c - 1] + table[c]) / 2;
        double above = c == DYNAMIC8_CODES - 1 ? INFINITY : (table[c] + table[c + 1]) / 2;
        double slack = 16 * FP32_ROUNDOFF * fabs(x);
        trial_require(t, c >= lowest && x >= below - slack && x <= above + slack,
                      "value %ld is %.9g of its scale, and has code %d", i, x, c);
    }
    trial_expect(t, "scales", scales, fp32_tolerance(1, 0));
}

/* A value at a midpoint may take either code, so codes are not compared with the reference's. They
 * are held to the moments of a twin that takes the same step in fp32. */
static void coded_scene(Trial *t, DType dtype, const void *spec) {
    static const AdamSettings settings = {0.1, 0.9, 0.999, 1e-8, 0.1, 0};
    const CodedSpec *s = spec;
    Optimizer o = make_optimizer(t, dtype, trial_random(t, DTYPE_F32, 1, s->count, 1), 5);
    AdamTensors twin = o.tensors, *coded = &o.tensors;
    twin.weight = trial_zeros(t, DTYPE_F32, 1, s->count);
    twin.grad = trial_zeros(t, DTYPE_F32, 1, s->count);
    coded->m = trial_zeros(t, DTYPE_U8, 1, s->count);
    coded->v = trial_zeros(t, DTYPE_U8, 1, s->count);
    coded->m_scales = trial_zeros(t, DTYPE_F32, 1, moment_blocks(s->count));
    coded->v_scales = trial_zeros(t, DTYPE_F32, 1, moment_blocks(s->count));
    if (!s->fresh) start_moments(t, MOMENT_M, coded->m, coded->m_scales, twin.m, s);
    if (!s->fresh) start_moments(t, MOMENT_V, coded->v, coded->v_scales, twin.v, s);
    Tensor grad = trial_edit(t, coded->grad);
    fill_decades(t, grad.data, s);
    if (s->skipped) put(grad, 0, 0, NAN);
    memcpy(trial_edit(t, twin.grad).data, grad.data, tensor_bytes(grad));

    Device *dev = trial_device(t);
    AdamState *state = o.state.data;
    sum_squares(dev, &state->grad_squares, coded->grad);
    adamw_prepare(dev, state, &settings);
    adamw(dev, coded, state, &settings);
    adamw(dev, &twin, state, &settings);
    trial_read(t, o.state);
    trial_read(t, twin.grad);
    trial_expect(t, "grad", coded->grad, EXACTLY);
    if (s->skipped) return;

    trial_read(t, twin.weight);
    Tensor masters = read_masters(t, coded);
    trial_expect_host(t, "weight", masters, fp32_tolerance(1, 1));
    free(masters.data);
    require_nearest(t, MOMENT_M, coded->m, coded->m_scales, twin.m);
    require_nearest(t, MOMENT_V, coded->v, coded->v_scales, twin.v);
}

static void moments_in_8_bits(void) {
    static const CodedSpec cases[] = {
        {1, .size = 1},         {255, .size = 1},     {256, .size = 1},
        {1027, .size = 1e-3},   {40001, .size = 1},   {1027, true, .size = 1},
        {301, true, .size = 0}, {301, .size = 1e-17}, {1027, .size = 1, .skipped = true},
        {1200003, .size = 1},
    };
    for (const CodedSpec *s = cases; s < cases + COUNT_OF(cases) - !suite_wants_large_cases(); s++)
        trial_run(coded_scene, s, s->count < 2000 ? PLAY_LAYOUTS : PLAY_ONCE, "%d of size %g%s%s",
                  s->count, s->size, s->fresh ? ", fresh" : "", s->skipped ? ", skipped" : "");
}

/* Each step is 1/400 of the gap between bf16 values, so without a master weight nothing moves. */
static void small_steps_scene(Trial *t, DType dtype, const void *spec) {
    const AdamSettings *settings = spec;
    Tensor ones = trial_nans(t, DTYPE_F32, 1, 19);
    fill(t, ones, 1);
    Optimizer o = make_optimizer(t, dtype, ones, 0);
    for (int step = 0; step < 1000; step++) {
        fill(t, o.tensors.grad, 0.01);
        adamw_prepare(trial_device(t), o.state.data, settings);
        adamw(trial_device(t), &o.tensors, o.state.data, settings);
    }
    trial_read(t, o.state);
    trial_expect(t, "grad", o.tensors.grad, EXACTLY);
    trial_expect(t, "m", o.tensors.m, fp32_tolerance(1000, 0));
    /* v is the sum of 1000 like terms, whose roundings need not cancel. */
    trial_expect(t, "v", o.tensors.v, (Tolerance){1000 * FP32_ROUNDOFF, 0});
    Tensor masters = read_masters(t, &o.tensors), weight = trial_read(t, o.tensors.weight);
    for (int64_t i = 0; i < masters.cols; i++) {
        trial_require(t, fabs(get(masters, 0, i) - 0.99) < 1000 * FP32_ROUNDOFF,
                      "the master weight is %.7f, not 0.99", get(masters, 0, i));
        trial_require(t, fabs(get(weight, 0, i) - 0.99) < BF16_ROUNDOFF / 2,
                      "the weight is %.7f, not 0.99", get(weight, 0, i));
    }
    free(masters.data);
}

static void small_steps_add_up(void) {
    trial_run(small_steps_scene, &(AdamSettings){1e-5, 0.9, 0.999, 1e-8, 0, 0}, PLAY_ONCE,
              "1000 steps of 1e-5 from 1");
}

static void require_all(Trial *t, const char *name, Tensor sums, double expected) {
    Tensor host = trial_read(t, sums);
    for (int64_t row = 0; row < host.rows; row++)
        for (int64_t col = 0; col < host.cols; col++)
            trial_require(t, get(host, row, col) == expected, "%s is %.9g, not %.9g", name,
                          get(host, row, col), expected);
}

/* Every kernel that adds to a weight's gradient adds terms that a bf16 sum would drop. */
static void small_terms_scene(Trial *t, DType dtype, const void *spec) {
    enum { ROWS = 8, COLS = 16, MICRO_BATCHES = 5 };
    const double term = *(const double *)spec;
    Tensor small = trial_nans(t, dtype, ROWS, COLS), ones = trial_nans(t, dtype, ROWS, COLS);
    Tensor dx = trial_nans(t, dtype, ROWS, COLS), rstd = trial_nans(t, DTYPE_F32, 1, ROWS);
    Tensor index = trial_zeros(t, DTYPE_I32, 1, ROWS);
    Tensor sums = trial_nans(t, DTYPE_F32, COLS + 3, COLS), dweight = tensor_rows(sums, 3, COLS);
    fill(t, small, term);
    fill(t, ones, 1);
    fill(t, rstd, 1);
    fill(t, sums, 1);
    Matmul product = {MATMUL_TN, dweight, small, ones, .addend = dweight};
    RmsNormGrad norm = {dx,           tensor_rows(sums, 2, 1),          small, .x = ones,
                        .rstd = rstd, .weight = tensor_rows(ones, 0, 1)};
    for (int i = 0; i < MICRO_BATCHES; i++) {
        Device *dev = trial_device(t);
        matmul(dev, &product);
        column_sum(dev, tensor_rows(sums, 0, 1), small);
        scatter_add_rows(dev, tensor_rows(sums, 1, 1), small, index);
        rmsnorm_backward(dev, &norm);
    }
    trial_read(t, dx);
    require_all(t, "a gradient", sums, 1 + ROWS * MICRO_BATCHES * term);
}

static void gradient_sums_keep_small_terms(void) {
    trial_run(small_terms_scene, &(double){0x1p-18}, PLAY_LAYOUTS, "1 + 40 * 2^-18");
}

int main(int argc, char **argv) {
    static const KernelTest tests[] = {
        FP32_KERNEL_TEST(sums_of_squares),
        KERNEL_TEST(adamw_sizes),
        KERNEL_TEST(adamw_settings),
        KERNEL_TEST(non_finite_norm_skips_the_step),
        KERNEL_TEST(moments_in_8_bits),
        KERNEL_TEST(small_steps_add_up),
        KERNEL_TEST(gradient_sums_keep_small_terms),
    };
    return suite_main(argc, argv, tests, COUNT_OF(tests), OWN_KERNELS);
}
