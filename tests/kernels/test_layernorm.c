/* LayerNorm: plain, with weights and modulated, with its residual. */
#include <math.h>

#include "tests/kernels/suite.h"

typedef enum { NO_WEIGHTS, FROZEN, TRAINED, MODULATED, MODULATED_FROZEN, AFFINE_KINDS } Affine;
/* What lies where: the sum and dx are apart, or each over one of its inputs. */
typedef enum { NO_RESIDUAL, APART, OVER_FIRST, OVER_SECOND, RESIDUAL_KINDS } Residual;

typedef struct {
    int sequences, length, cols;
    Affine affine;
    Residual residual;
    double rms, mean; /* of x */
} Spec;

static Tensor result_of(Trial *t, Residual residual, Tensor first, Tensor second) {
    if (residual == OVER_FIRST) return first;
    return residual == OVER_SECOND ? second : trial_nans(t, first.dtype, first.rows, first.cols);
}

static void backward_part(Trial *t, const Spec *s, const LayerNorm *op) {
    Tensor x = op->x, both = {0};
    /* Few columns can lie close together by chance, and then eps alone bounds the gradient. */
    double dx_size = 1 / sqrt((s->cols > 2 ? s->rms * s->rms : 0) + op->eps);
    LayerNormGrad grad = {.dout = trial_random(t, x.dtype, x.rows, x.cols, 1)};
    if (s->residual) grad.dresidual = trial_random(t, x.dtype, x.rows, x.cols, dx_size);
    grad.dx = result_of(t, s->residual, grad.dout, grad.dresidual);
    if (s->affine == TRAINED) both = trial_random(t, DTYPE_F32, 1, 2 * x.cols, 1);
    if (s->affine == MODULATED) both = trial_nans(t, x.dtype, s->sequences, 2 * x.cols);
    if (both.data) grad.dweight = tensor_cols(both, 0, x.cols);
    if (both.data) grad.dbias = tensor_cols(both, x.cols, x.cols);

    layernorm_backward(trial_device(t), op, &grad);
    trial_expect(t, "dx", grad.dx, fp32_tolerance(x.cols, dx_size));
    int64_t terms = op->modulated ? s->length : x.rows;
    if (both.data)
        trial_expect(t, "dweight and dbias", both, fp32_tolerance(terms, sqrt((double)terms)));
}

static void scene(Trial *t, DType dtype, const void *spec) {
    const Spec *s = spec;
    int64_t rows = (int64_t)s->sequences * s->length;
    LayerNorm op = {.modulated = s->affine >= MODULATED, .eps = 1e-5F};
    op.x = trial_random(t, dtype, rows, s->cols, s->rms);
    Tensor x = trial_edit(t, op.x);
    for (int64_t i = 0; i < tensor_count(x); i++) add_to(x, i / x.cols, i % x.cols, s->mean);
    op.out = trial_nans(t, dtype, rows, s->cols);
    op.stats = tensor_carve(trial_nans(t, DTYPE_F32, 1, rows * NORM_STATS), 0, rows, NORM_STATS);
    if (s->affine) {
        op.weight = trial_random(t, dtype, op.modulated ? s->sequences : 1, s->cols, 1);
        op.bias = trial_random(t, dtype, op.weight.rows, s->cols, 1);
    }
    if (s->residual) {
        op.branch = trial_random(t, dtype, rows, s->cols, s->rms);
        op.sum = result_of(t, s->residual, op.x, op.branch);
    }

    layernorm(trial_device(t), &op);
    if (s->residual) trial_expect(t, "sum", op.sum, EXACTLY);
    /* The mean's rounding, which follows its size, shifts every output. */
    double shift = s->mean / sqrt(s->rms * s->rms + op.eps);
    trial_expect(t, "mean", tensor_cols(op.stats, NORM_MEAN, 1), fp32_tolerance(s->cols, s->rms));
    if (rows)
        trial_expect(t, "rstd", tensor_cols(op.stats, NORM_RSTD, 1), fp32_tolerance(s->cols, 0));
    trial_expect(t, "out", op.out, fp32_tolerance(s->cols, 1 + shift));
    backward_part(t, s, &op);
}

static void run(Spec s, Plays plays) {
    trial_run(scene, &s, plays, "%dx%dx%d affine %d residual %d rms %g mean %g", s.sequences,
              s.length, s.cols, s.affine, s.residual, s.rms, s.mean);
}

static void sizes(void) {
    static const int shapes[][3] = {{0, 3, 8},     {1, 1, 1},      {3, 1, 7},     {1, 5, 64},
                                    {2, 51, 72},   {3, 2, 1152},   {2, 2, 4608},  {1, 2, 8201},
                                    {11, 100, 24}, {64, 51, 1536}, {70000, 1, 16}};
    size_t count = COUNT_OF(shapes) - (suite_wants_large_cases() ? 0 : 2);
    for (size_t i = 0; i < count; i++)
        for (Affine affine = TRAINED; affine <= MODULATED; affine++)
            run((Spec){shapes[i][0], shapes[i][1], shapes[i][2], affine, APART, 1, 0.5},
                shapes[i][0] > 50 ? PLAY_ONCE : PLAY_LAYOUTS);
}

static void options_and_aliases(void) {
    for (Affine affine = NO_WEIGHTS; affine < AFFINE_KINDS; affine++)
        for (Residual residual = NO_RESIDUAL; residual < RESIDUAL_KINDS; residual++)
            run((Spec){3, 7, 77, affine, residual, 1, 0.5}, PLAY_LAYOUTS);
    run((Spec){2, 3, 48, TRAINED, APART, 1, 0}, PLAY_ALL);
    run((Spec){2, 3, 48, MODULATED, APART, 1, 0}, PLAY_ALL);
}

/* Eps decides the first two. The last defeats a variance taken as E[x^2] - mean^2. */
static void extreme_inputs(void) {
    static const double inputs[][2] = {{0, 0}, {1e-3, 0}, {1e4, 0}, {1, 100}};
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        run((Spec){2, 3, 75, TRAINED, NO_RESIDUAL, inputs[i][0], inputs[i][1]}, PLAY_ONCE);
}

int main(int argc, char **argv) {
    static const KernelTest tests[] = {
        KERNEL_TEST(sizes),
        KERNEL_TEST(options_and_aliases),
        KERNEL_TEST(extreme_inputs),
    };
    return suite_main(argc, argv, tests, COUNT_OF(tests), OWN_KERNELS);
}
