/* Sums of rows, and rows by index. */
#include <math.h>
#include <stdlib.h>

#include "tests/kernels/suite.h"

typedef struct {
    int rows, cols;
    int table_rows; /* few of them make indices repeat */
    bool fp32_table;
} Spec;

static const Spec shapes[] = {
    {0, 8, .table_rows = 4},    {1, 1, .table_rows = 1},     {5, 7, .table_rows = 50},
    {33, 64, .table_rows = 9},  {70, 37, .table_rows = 300}, {9, 576, .table_rows = 5},
    {4, 4104, .table_rows = 6}, {300, 40, .table_rows = 1},  {1100, 24, .table_rows = 40},
};
static const Spec aligned = {12, 48, .table_rows = 7};

static void run(Scene *scene, Spec s, Plays plays) {
    trial_run(scene, &s, plays, "%dx%d of %d%s", s.rows, s.cols, s.table_rows,
              s.fp32_table ? " to fp32" : "");
}

static void run_shapes(Scene *scene, bool fp32_table) {
    static const Spec large[] = {{2051, 4096, .table_rows = 900}, {70000, 16, .table_rows = 5000}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        Spec s = {shapes[i].rows, shapes[i].cols, shapes[i].table_rows, fp32_table};
        run(scene, s, PLAY_LAYOUTS);
    }
    run(scene, (Spec){aligned.rows, aligned.cols, aligned.table_rows, fp32_table}, PLAY_ALL);
    for (size_t i = 0; suite_wants_large_cases() && i < COUNT_OF(large); i++)
        run(scene, (Spec){large[i].rows, large[i].cols, large[i].table_rows, fp32_table},
            PLAY_ONCE);
}

static void column_sum_scene(Trial *t, DType dtype, const void *spec) {
    const Spec *s = spec;
    Tensor x = trial_random(t, dtype, s->rows, s->cols, 1);
    Tensor sums = trial_random(t, DTYPE_F32, 1, s->cols, 1);
    column_sum(trial_device(t), sums, x);
    trial_expect(t, "sums", sums, fp32_tolerance(s->rows, sqrt(s->rows)));
}

static Tensor random_indices(Trial *t, const Spec *s) {
    Tensor index = trial_nans(t, DTYPE_I32, 1, s->rows);
    int32_t *values = trial_edit(t, index).data;
    for (int i = 0; i < s->rows; i++) values[i] = (int32_t)trial_draw(t, (uint64_t)s->table_rows);
    return index;
}

static void gather_scene(Trial *t, DType dtype, const void *spec) {
    const Spec *s = spec;
    Tensor table = trial_random(t, dtype, s->table_rows, s->cols, 1);
    Tensor index = random_indices(t, s), out = trial_nans(t, dtype, s->rows, s->cols);
    gather_rows(trial_device(t), out, table, index);
    trial_expect(t, "out", out, EXACTLY);
}

static int by_value(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

static void scatter_scene(Trial *t, DType dtype, const void *spec) {
    const Spec *s = spec;
    Tensor table = trial_random(t, s->fp32_table ? DTYPE_F32 : dtype, s->table_rows, s->cols, 1);
    Tensor x = trial_random(t, dtype, s->rows, s->cols, 1);
    Tensor index = random_indices(t, s);
    qsort(trial_edit(t, index).data, (size_t)s->rows, sizeof(int32_t), by_value);
    scatter_add_rows(trial_device(t), table, x, index);
    trial_expect(t, "table", table, fp32_tolerance(s->rows / s->table_rows + 1, 1));
}

static void column_sums(void) {
    run_shapes(column_sum_scene, false);
}

static void gather(void) {
    run_shapes(gather_scene, false);
}

static void scatter(void) {
    run_shapes(scatter_scene, true);
    run_shapes(scatter_scene, false);
}

int main(int argc, char **argv) {
    static const KernelTest tests[] = {
        KERNEL_TEST(column_sums),
        KERNEL_TEST(gather),
        KERNEL_TEST(scatter),
    };
    return suite_main(argc, argv, tests, COUNT_OF(tests), OWN_KERNELS);
}
