/* RMSNorm with its residual, and rotary positions with their norm of each head. */
#include <math.h>

#include "tests/kernels/suite.h"

typedef enum { NO_BRANCH, SUM_APART, SUM_OVER_X, SUM_OVER_BRANCH } Branch;
typedef enum { NO_RESIDUAL, NO_RESIDUAL_OVER_DOUT, DX_APART, DX_OVER_DOUT, DX_OVER_RESIDUAL } Dx;

typedef struct {
    int rows, cols;
    Branch branch;
    Dx dx;
    bool frozen;
    double rms; /* of x */
} NormSpec;

static void rmsnorm_backward_part(Trial *t, const NormSpec *s, const RmsNorm *forward) {
    Tensor x = s->branch ? forward->sum : forward->x;
    double dx_size = 1 / sqrt(s->rms * s->rms + forward->eps);
    RmsNormGrad op = {.x = x, .rstd = forward->rstd, .weight = forward->weight};
    op.dout = trial_random(t, x.dtype, s->rows, s->cols, 1);
    if (s->dx >= DX_APART) op.dresidual = trial_random(t, x.dtype, s->rows, s->cols, dx_size);
    if (!s->frozen) op.dweight = trial_random(t, DTYPE_F32, 1, s->cols, 1);
    op.dx = s->dx == DX_OVER_RESIDUAL                                 ? op.dresidual
            : s->dx == DX_OVER_DOUT || s->dx == NO_RESIDUAL_OVER_DOUT ? op.dout
                                                                      : (Tensor){0};
    if (!op.dx.data) op.dx = trial_nans(t, x.dtype, s->rows, s->cols);

    rmsnorm_backward(trial_device(t), &op);
    trial_expect(t, "dx", op.dx, fp32_tolerance(s->cols, dx_size));
    if (!s->frozen) trial_expect(t, "dweight", op.dweight, fp32_tolerance(s->rows, sqrt(s->rows)));
}

static void rmsnorm_scene(Trial *t, DType dtype, const void *spec) {
    const NormSpec *s = spec;
    RmsNorm op = {.eps = 1e-5F};
    op.x = trial_random(t, dtype, s->rows, s->cols, s->rms);
    op.weight = trial_random(t, dtype, 1, s->cols, 1);
    op.out = trial_nans(t, dtype, s->rows, s->cols);
    op.rstd = trial_nans(t, DTYPE_F32, 1, s->rows);
    if (s->branch) op.branch = trial_random(t, dtype, s->rows, s->cols, s->rms);
    if (s->branch == SUM_APART) op.sum = trial_nans(t, dtype, s->rows, s->cols);
    if (s->branch == SUM_OVER_X) op.sum = op.x;
    if (s->branch == SUM_OVER_BRANCH) op.sum = op.branch;

    rmsnorm(trial_device(t), &op);
    if (s->branch) trial_expect(t, "sum", op.sum, EXACTLY);
    trial_expect(t, "rstd", op.rstd, fp32_tolerance(s->cols, 0));
    trial_expect(t, "out", op.out, fp32_tolerance(s->cols, 0));
    rmsnorm_backward_part(t, s, &op);
}

static void run_rmsnorm(NormSpec s, Plays plays) {
    trial_run(rmsnorm_scene, &s, plays, "%dx%d branch %d dx %d rms %g%s", s.rows, s.cols, s.branch,
              s.dx, s.rms, s.frozen ? " frozen" : "");
}

static void rmsnorm_sizes(void) {
    static const int shapes[][2] = {{0, 8},    {1, 1},    {3, 7},     {1, 64},
                                    {5, 33},   {67, 72},  {9, 576},   {4, 1031},
                                    {3, 4096}, {2, 8200}, {2, 16392}, {1100, 24}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        run_rmsnorm((NormSpec){shapes[i][0], shapes[i][1], SUM_APART, DX_APART, false, 1},
                    PLAY_LAYOUTS);
}

static void rmsnorm_options_and_aliases(void) {
    for (int cols = 37; cols <= 40; cols += 3)
        for (Dx dx = NO_RESIDUAL; dx <= DX_OVER_RESIDUAL; dx++)
            for (int frozen = 0; frozen < 2; frozen++)
                run_rmsnorm((NormSpec){35, cols, (dx + frozen) % 4, dx, frozen, 1}, PLAY_LAYOUTS);
    run_rmsnorm((NormSpec){70, 1160, SUM_OVER_X, DX_OVER_DOUT, false, 1}, PLAY_ONCE);
    run_rmsnorm((NormSpec){5, 48, SUM_APART, DX_APART, false, 1}, PLAY_ALL);
}

/* At 0 and 0.001, eps decides the result. */
static void rmsnorm_extreme_inputs(void) {
    static const double sizes[] = {0, 1e-3, 1e4};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        run_rmsnorm((NormSpec){6, 72, NO_BRANCH, NO_RESIDUAL, false, sizes[i]}, PLAY_ONCE);
}

typedef enum { NO_NORM, TRAINED_NORM, FROZEN_NORM } HeadNorm;

typedef struct {
    int rows, heads, kv_heads, head_dim;
    HeadNorm norm;
    bool in_place;
    double rms; /* of x */
} RopeSpec;

enum { POSITIONS = 50 };

static Rope make_rope(Trial *t, DType dtype, const RopeSpec *s) {
    int half = s->head_dim / 2;
    Rope op = {s->heads, s->kv_heads, s->head_dim, .eps = 1e-6F};
    op.positions = trial_nans(t, DTYPE_I32, 1, s->rows);
    int32_t *positions = trial_edit(t, op.positions).data;
    for (int n = 0; n < s->rows; n++) positions[n] = (int32_t)trial_draw(t, POSITIONS);

    Tensor flat = trial_nans(t, DTYPE_F32, 1, (int64_t)POSITIONS * s->head_dim);
    op.angles = tensor_carve(flat, 0, POSITIONS, s->head_dim);
    Tensor angles = trial_edit(t, op.angles);
    for (int position = 0; position < POSITIONS; position++)
        for (int i = 0; i < half; i++) {
            double angle = position * pow(100, -(double)i / half);
            put(angles, position, i, cos(angle));
            put(angles, position, half + i, sin(angle));
        }
    if (s->norm) {
        op.q_norm = trial_random(t, dtype, 1, s->head_dim, 1);
        op.k_norm = trial_random(t, dtype, 1, s->head_dim, 1);
    }
    return op;
}

static void rope_scene(Trial *t, DType dtype, const void *spec) {
    const RopeSpec *s = spec;
    int64_t cols = (int64_t)(s->heads + s->kv_heads) * s->head_dim;
    Rope op = make_rope(t, dtype, s);
    Tensor x = trial_random(t, dtype, s->rows, cols, s->rms);
    Tensor out = s->in_place ? x : trial_nans(t, dtype, s->rows, cols);
    rope(trial_device(t), &op, out, x);
    trial_expect(t, "out", out, fp32_tolerance(s->head_dim, 0));

    Tensor d = trial_random(t, dtype, s->rows, cols, 1), dq_norm = {0}, dk_norm = {0};
    if (s->norm == TRAINED_NORM) {
        dq_norm = trial_random(t, DTYPE_F32, 1, s->head_dim, 1);
        dk_norm = trial_random(t, DTYPE_F32, 1, s->head_dim, 1);
    }
    rope_backward(trial_device(t), &op, d, dq_norm, dk_norm, s->norm ? x : (Tensor){0});
    trial_expect(t, "dx", d, fp32_tolerance(s->head_dim, 1));
    if (s->norm != TRAINED_NORM) return;
    int terms = s->rows * s->heads;
    trial_expect(t, "dq_norm", dq_norm, fp32_tolerance(terms, sqrt(terms)));
    trial_expect(t, "dk_norm", dk_norm, fp32_tolerance(terms, sqrt(terms)));
}

static void run_rope(RopeSpec s, Plays plays) {
    static const char *const norms[] = {"", " normed", " normed frozen"};
    trial_run(rope_scene, &s, plays, "N%d H%d G%d D%d rms %g%s%s", s.rows, s.heads, s.kv_heads,
              s.head_dim, s.rms, norms[s.norm], s.in_place ? " in place" : "");
}

static void rope_head_sizes(void) {
    static const int sizes[] = {2, 6, 8, 16, 24, 34, 64, 80, 96, 128, 250, ATTENTION_MAX_HEAD_DIM};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        run_rope((RopeSpec){7, 3, 1, sizes[i], NO_NORM, true, 1}, PLAY_LAYOUTS);
        run_rope((RopeSpec){7, 3, 1, sizes[i], TRAINED_NORM, false, 1}, PLAY_LAYOUTS);
    }
}

static void rope_options_and_aliases(void) {
    for (HeadNorm norm = NO_NORM; norm <= FROZEN_NORM; norm++)
        for (int in_place = 0; in_place < 2; in_place++)
            run_rope((RopeSpec){9, 4, 2, 32, norm, in_place, 1}, PLAY_LAYOUTS);
    run_rope((RopeSpec){3, 2, 1, 32, TRAINED_NORM, false, 1}, PLAY_ALL);
    run_rope((RopeSpec){3, 2, 1, 32, NO_NORM, false, 1}, PLAY_ALL);
    run_rope((RopeSpec){5, 2, 2, 64, TRAINED_NORM, false, 1e-3}, PLAY_ONCE); /* eps matters */
}

static void rope_many_rows_and_heads(void) {
    static const int shapes[][4] = {{0, 2, 1, 8}, {1, 1, 1, 64}, {1100, 2, 1, 16}, {5, 32, 8, 128}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        for (HeadNorm norm = NO_NORM; norm <= TRAINED_NORM; norm++) {
            const int *s = shapes[i];
            run_rope((RopeSpec){s[0], s[1], s[2], s[3], norm, false, 1}, PLAY_ONCE);
        }
}

static void large_norms(void) {
    if (!suite_wants_large_cases()) return;
    run_rmsnorm((NormSpec){2051, 4096, SUM_OVER_X, DX_OVER_RESIDUAL, false, 1}, PLAY_ONCE);
    run_rmsnorm((NormSpec){70000, 16, SUM_APART, DX_APART, false, 1}, PLAY_ONCE);
    run_rope((RopeSpec){1027, 32, 8, 128, TRAINED_NORM, false, 1}, PLAY_ONCE);
    run_rope((RopeSpec){70000, 1, 1, 16, TRAINED_NORM, false, 1}, PLAY_ONCE);
}

int main(int argc, char **argv) {
    static const KernelTest tests[] = {
        KERNEL_TEST(rmsnorm_sizes),
        KERNEL_TEST(rmsnorm_options_and_aliases),
        KERNEL_TEST(rmsnorm_extreme_inputs),
        KERNEL_TEST(rope_head_sizes),
        KERNEL_TEST(rope_options_and_aliases),
        KERNEL_TEST(rope_many_rows_and_heads),
        KERNEL_TEST(large_norms),
    };
    return suite_main(argc, argv, tests, COUNT_OF(tests), OWN_KERNELS);
}
