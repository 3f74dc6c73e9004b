/* Conversion, dropout, activations, the squared error and dequantisation, and kernels on a second
 * stream. */
#include <math.h>

#include "base/alloc.h"
#include "tests/kernels/suite.h"

typedef struct {
    int rows, cols;
    WriteMode mode;
    DType out_dtype;
    float probability;
    bool in_place;
    ActivationKind kind;
    double rms;
} Spec;

static void run_shapes(Scene *scene, Spec s) {
    static const int shapes[][2] = {{12, 48}, {0, 8},    {1, 1},     {5, 7},
                                    {70, 37}, {3, 4104}, {1, 40003}, {515, 1032}};
    for (size_t i = 0; i < COUNT_OF(shapes) - !suite_wants_large_cases(); i++) {
        s.rows = shapes[i][0], s.cols = shapes[i][1];
        trial_run(scene, &s,
                  i == 0         ? PLAY_ALL
                  : s.rows > 100 ? PLAY_ONCE
                                 : PLAY_LAYOUTS,
                  "%dx%d %s %s, p %g%s, kind %d, rms %g", s.rows, s.cols,
                  s.mode == ACCUMULATE ? "onto" : "to", dtype_name(s.out_dtype), s.probability,
                  s.in_place ? " in place" : "", s.kind, s.rms);
    }
}

static Tensor make_out(Trial *t, DType dtype, const Spec *s) {
    return s->mode == ACCUMULATE ? trial_random(t, dtype, s->rows, s->cols, 1)
                                 : trial_nans(t, dtype, s->rows, s->cols);
}

static void convert_scene(Trial *t, DType dtype, const void *spec) {
    const Spec *s = spec;
    Tensor x = trial_random(t, dtype, s->rows, s->cols, 1), out = make_out(t, s->out_dtype, s);
    if (s->rows >= 5) {
        static const double odd_ones[] = {INFINITY, -INFINITY, NAN, 1 + 0x1p-8, 1 + 0x3p-8};
        for (int row = 0; row < 5; row++) put(trial_edit(t, x), row, 2, odd_ones[row]);
    }
    convert(trial_device(t), out, x, 1, s->mode);
    trial_expect(t, "out", out, EXACTLY);
}

static void conversions(void) {
    for (WriteMode mode = OVERWRITE; mode <= ACCUMULATE; mode++) {
        run_shapes(convert_scene, (Spec){.mode = mode, .out_dtype = DTYPE_F32});
        run_shapes(convert_scene, (Spec){.mode = mode, .out_dtype = DTYPE_BF16});
    }
}

static void scale_scene(Trial *t, DType dtype, const void *spec) {
    const Spec *s = spec;
    Tensor x = trial_random(t, dtype, s->rows, s->cols, 1);
    Tensor out = s->in_place ? x : make_out(t, s->out_dtype, s);
    convert(trial_device(t), out, x, -1.7F, s->mode);
    trial_expect(t, "out", out, fp32_tolerance(1, 1));
}

static void scaling(void) {
    run_shapes(scale_scene, (Spec){.in_place = true});
    run_shapes(scale_scene, (Spec){.mode = ACCUMULATE, .out_dtype = DTYPE_F32});
    run_shapes(scale_scene, (Spec){.mode = ACCUMULATE, .out_dtype = DTYPE_BF16});
}

static Tensor random_keys(Trial *t, int rows) {
    Tensor keys = trial_nans(t, DTYPE_U64, 1, rows);
    uint64_t *values = trial_edit(t, keys).data;
    for (int row = 0; row < rows; row++) values[row] = trial_draw(t, UINT64_MAX);
    return keys;
}

static void dropout_scene(Trial *t, DType dtype, const void *spec) {
    const Spec *s = spec;
    Tensor x = trial_random(t, dtype, s->rows, s->cols, 1);
    Tensor out = s->in_place ? x : make_out(t, dtype, s);
    Dropout op = {s->probability, random_keys(t, s->rows), 7};
    dropout(trial_device(t), &op, out, x, s->mode);
    trial_expect(t, "out", out, fp32_tolerance(1, 1));
}

static void dropouts(void) {
    run_shapes(dropout_scene, (Spec){.probability = 0.1F});
    run_shapes(dropout_scene, (Spec){.probability = 0.1F, .mode = ACCUMULATE});
    run_shapes(dropout_scene, (Spec){.probability = 0.75F, .in_place = true});
    run_shapes(dropout_scene, (Spec){.probability = 0});
}

/* Two sites with one set of keys, on ones. Each count is binomial, and is given 5 sigma. */
static void independence_scene(Trial *t, DType dtype, const void *spec) {
    enum { ROWS = 64, COLS = 512 };
    double p = *(const double *)spec, count = ROWS * COLS, dropped = 0, by_both = 0,
           in_two_rows = 0;
    Tensor keys = random_keys(t, ROWS), out[2];
    for (uint32_t site = 0; site < 2; site++) {
        Tensor x = trial_nans(t, dtype, ROWS, COLS), host = trial_edit(t, x);
        for (int i = 0; i < ROWS * COLS; i++) put(host, i / COLS, i % COLS, 1);
        dropout(trial_device(t), &(Dropout){(float)p, keys, site}, x, x, OVERWRITE);
        out[site] = trial_read(t, x);
    }
    for (int row = 0; row < ROWS; row++)
        for (int col = 0; col < COLS; col++) {
            double value = get(out[0], row, col);
            trial_require(t, value == 0 || value == 1 / (1 - p), "a one became %g", value);
            dropped += value == 0;
            by_both += value == 0 && get(out[1], row, col) == 0;
            in_two_rows += value == 0 && get(out[0], (row + 1) % ROWS, col) == 0;
        }
    double slack = 5 * sqrt(count) / 2;
    trial_require(t, fabs(dropped - p * count) < slack, "%g were dropped", dropped);
    trial_require(t, fabs(by_both - p * p * count) < slack, "sites share %g", by_both);
    trial_require(t, fabs(in_two_rows - p * p * count) < slack, "rows share %g", in_two_rows);
}

static void dropout_is_independent(void) {
    trial_run(independence_scene, &(double){0.75}, PLAY_ONCE, "p 0.75");
}

static void activation_scene(Trial *t, DType dtype, const void *spec) {
    const Spec *s = spec;
    Tensor x = trial_random(t, dtype, s->rows, s->cols, s->rms);
    Tensor dout = trial_random(t, dtype, s->rows, s->cols, 1);
    Tensor out = s->in_place ? x : make_out(t, dtype, s),
           dx = s->in_place ? dout : make_out(t, dtype, s);
    Activation op = {.kind = s->kind};
    if (s->probability > 0) op.dropout = (Dropout){s->probability, random_keys(t, s->rows), 3};
    activate_backward(trial_device(t), &op, dx, dout, x);
    activate(trial_device(t), &op, out, x);
    trial_expect(t, "dx", dx, fp32_tolerance(1, 1));
    trial_expect(t, "out", out, fp32_tolerance(1, fmin(s->rms, 1)));
}

static void activation_functions(void) {
    static const double sizes[] = {0, 1e-4, 0.2, 6, 1e4};
    for (ActivationKind kind = 0; kind < ACTIVATION_KINDS; kind++) {
        run_shapes(activation_scene, (Spec){.kind = kind, .rms = 2});
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            trial_run(activation_scene, &(Spec){33, 70, .kind = kind, .rms = sizes[i]}, PLAY_ONCE,
                      "kind %d, rms %g", kind, sizes[i]);
    }
    run_shapes(
        activation_scene,
        (Spec){.probability = 0.2F, .in_place = true, .kind = ACTIVATION_GELU_TANH, .rms = 2});
}

/* With a probability, that share of the elements is masked. */
static void error_scene(Trial *t, DType dtype, const void *spec) {
    const Spec *s = spec;
    SquaredError op = {tensor_carve(trial_nans(t, DTYPE_F32, 1, (int64_t)s->rows * SCORE_COUNT), 0,
                                    s->rows, SCORE_COUNT),
                       trial_random(t, dtype, s->rows, s->cols, 1),
                       trial_random(t, DTYPE_F32, s->rows, s->cols, 1),
                       .grad_scale = s->in_place ? 0.3F : 0};
    if (s->probability > 0) {
        op.mask = trial_nans(t, DTYPE_F32, s->rows, s->cols);
        Tensor mask = trial_edit(t, op.mask);
        for (int64_t i = 0; i < tensor_count(mask); i++)
            put(mask, i / s->cols, i % s->cols, (float)trial_draw(t, 100) >= 100 * s->probability);
    }
    squared_error(trial_device(t), &op);
    trial_expect(t, "scores", op.scores, fp32_tolerance(s->cols, 0));
    if (s->in_place) trial_expect(t, "gradients", op.predictions, fp32_tolerance(1, 0));
}

static void squared_errors(void) {
    run_shapes(error_scene, (Spec){.probability = 0.4F, .in_place = true});
    run_shapes(error_scene, (Spec){.in_place = true});
    run_shapes(error_scene, (Spec){.probability = 0.4F});
}

typedef struct {
    int rows, cols, first_row, count;
    bool double_quant;
} Nf4Spec;

static void nf4_scene(Trial *t, DType dtype, const void *spec) {
    const Nf4Spec *s = spec;
    Nf4 w = {NULL, s->rows, s->cols, s->double_quant};
    Tensor values = trial_edit(t, trial_random(t, DTYPE_F32, 1, w.rows * w.cols, 1));
    for (int64_t i = 0; i < values.cols; i++)
        put(values, 0, i, get(values, 0, i) * exp(sin((double)(i - i % NF4_BLOCK))));

    /* The bytes must be aligned, wherever the play puts their tensor. */
    int64_t bytes = (int64_t)nf4_bytes(w);
    Tensor room = trial_zeros(t, DTYPE_U8, 1, bytes + NF4_ALIGNMENT - 1);
    Tensor packed = tensor_cols(room, (int64_t)(-(uintptr_t)room.data % NF4_ALIGNMENT), bytes);
    w.data = xmalloc((size_t)bytes);
    nf4_quantize(w, values, NULL);
    memcpy(trial_edit(t, packed).data, w.data, (size_t)bytes);
    free(w.data);
    w.data = packed.data;

    Tensor out = trial_nans(t, dtype, 1, (int64_t)s->count * s->cols);
    nf4_dequantize(trial_device(t), tensor_carve(out, 0, s->count, s->cols), w, s->first_row);
    trial_expect(t, "out", out, EXACTLY);
}

static void nf4_rows(void) {
    static const Nf4Spec cases[] = {
        {1, 1, 0, .count = 1},        {9, 3, 1, .count = 1},         {4, 64, 2, .count = 0},
        {7, 37, 0, .count = 7},       {7, 37, 3, .count = 3},        {128, 256, 0, .count = 128},
        {300, 192, 90, .count = 170}, {333, 131, 125, .count = 208}, {1024, 4096, 5, .count = 1001},
    };
    for (size_t i = 0; i < COUNT_OF(cases) - !suite_wants_large_cases(); i++)
        for (int twice = 0; twice < 2; twice++) {
            Nf4Spec s = cases[i];
            s.double_quant = twice;
            trial_run(nf4_scene, &s, s.rows > 1000 ? PLAY_ONCE : PLAY_LAYOUTS,
                      "%d from %d of %dx%d%s", s.count, s.first_row, s.rows, s.cols,
                      twice ? ", double" : "");
        }
}

/* Nothing orders the two streams, so the simulator objects to any scratch that they share. */
static void two_streams_scene(Trial *t, DType dtype, const void *spec) {
    int count = *(const int *)spec;
    Tensor totals = trial_zeros(t, DTYPE_U64, 1, 2), wide = trial_nans(t, DTYPE_F32, 1, count);
    Tensor x = trial_random(t, dtype, 1, count, 1), y = trial_random(t, DTYPE_F32, 1, count, 3);
    Tensor tall = trial_random(t, dtype, 600, 8, 1), sums = trial_zeros(t, DTYPE_F32, 1, 8);
    Device *dev = trial_device(t);
    device_sync(dev);
    device_use_stream(dev, STREAM_COMM);
    convert(dev, wide, x, 1, OVERWRITE);
    sum_squares(dev, totals.data, wide);
    device_use_stream(dev, STREAM_COMPUTE);
    sum_squares(dev, tensor_at(totals, 0, 1), y);
    column_sum(dev, sums, tall);
    device_sync(dev);

    double total[2];
    memcpy(total, trial_read(t, totals).data, sizeof total);
    trial_expect_number(t, "the first total", total[0], fp32_tolerance(1024, 0));
    trial_expect_number(t, "the second total", total[1], fp32_tolerance(1024, 0));
    trial_expect(t, "wide", wide, EXACTLY);
    trial_expect(t, "sums", sums, fp32_tolerance(600, sqrt(600)));
}

static void two_streams(void) {
    trial_run(two_streams_scene, &(int){70001}, PLAY_ONCE, "70001 values");
}

int main(int argc, char **argv) {
    static const KernelTest tests[] = {
        KERNEL_TEST(conversions),
        KERNEL_TEST(scaling),
        KERNEL_TEST(dropouts),
        KERNEL_TEST(dropout_is_independent),
        KERNEL_TEST(activation_functions),
        KERNEL_TEST(squared_errors),
        KERNEL_TEST(nf4_rows),
        KERNEL_TEST(two_streams),
    };
    return suite_main(argc, argv, tests, COUNT_OF(tests), OWN_KERNELS);
}
