/* Patches, their merging, and a table of positions for every image. */
#include <math.h>

#include "tests/kernels/suite.h"

typedef struct {
    int down, across; /* patches */
    int size;         /* a patch's side, or its channels */
} Spec;

static void run_all(Scene *scene, const Spec *specs, size_t count) {
    for (const Spec *s = specs; s < specs + count; s++)
        trial_run(scene, s, s == specs ? PLAY_ALL : PLAY_LAYOUTS, "%dx%d of %d", s->down, s->across,
                  s->size);
}

static void patches_scene(Trial *t, DType dtype, const void *spec) {
    const Spec *s = spec;
    int64_t run = (int64_t)s->size * IMAGE_CHANNELS;
    Tensor pixels = trial_nans(t, DTYPE_U8, (int64_t)s->down * s->size, s->across * run);
    Tensor out = trial_nans(t, dtype, (int64_t)s->down * s->across, s->size * run);
    Tensor host = trial_edit(t, pixels);
    for (int64_t i = 0; i < tensor_count(host); i++)
        *(uint8_t *)tensor_at(host, i / host.cols, i % host.cols) = (uint8_t)trial_draw(t, 256);
    image_patches(trial_device(t), &(Patches){s->size, 2 / 255.0F, -1}, out, pixels);
    trial_expect(t, "out", out, EXACTLY);
}

static void patches(void) {
    static const Spec specs[] = {{2, 3, 4}, {0, 2, 14}, {1, 1, 1}, {12, 5, 14}, {3, 2, 16}};
    run_all(patches_scene, specs, COUNT_OF(specs));
}

static void merging_scene(Trial *t, DType dtype, const void *spec) {
    const Spec *s = spec;
    Tensor x = trial_random(t, dtype, (int64_t)s->down * s->across, s->size, 1);
    Tensor merged = trial_nans(t, dtype, x.rows / 4, 4 * x.cols);
    Tensor split = trial_nans(t, dtype, x.rows, x.cols);
    pixel_unshuffle(trial_device(t), merged, x, s->across);
    pixel_shuffle(trial_device(t), split, merged, s->across);
    trial_expect(t, "merged", merged, EXACTLY);
    trial_expect(t, "split", split, EXACTLY);
}

static void merging(void) {
    static const Spec specs[] = {{4, 6, 16}, {0, 2, 8}, {2, 2, 1}, {36, 18, 37}, {6, 4, 1152}};
    run_all(merging_scene, specs, COUNT_OF(specs));
}

static Tensor dense_random(Trial *t, DType dtype, int64_t rows, int64_t cols) {
    return tensor_carve(trial_random(t, dtype, 1, rows * cols, 1), 0, rows, cols);
}

/* `down` groups of `across` rows. Every back end shares the views that these two make, so the last
 * element of each result is also worked out here. */
static void groups_scene(Trial *t, DType dtype, const void *spec) {
    const Spec *s = spec;
    int64_t rows = (int64_t)s->down * s->across, last = s->across - 1, col = s->size - 1;
    Tensor x = dense_random(t, dtype, rows, s->size);
    Tensor table = dense_random(t, dtype, s->across, s->size);
    Tensor sums = dense_random(t, DTYPE_F32, s->across, s->size);
    double sum = get(trial_edit(t, sums), last, col);
    for (int64_t n = last; n < rows; n += s->across) sum += get(trial_edit(t, x), n, col);
    double moved = get(trial_edit(t, x), rows - 1, col) + get(trial_edit(t, table), last, col);

    sum_groups(trial_device(t), sums, x);
    add_to_groups(trial_device(t), x, table);
    Tolerance tolerance = fp32_tolerance(s->down, sqrt(s->down));
    trial_expect(t, "sums", sums, tolerance);
    trial_expect(t, "x", x, EXACTLY);
    trial_require(t, fabs(get(trial_read(t, sums), last, col) - sum) <= tolerance.absolute,
                  "the last sum is not %g", sum);
    trial_require(t,
                  fabs(get(trial_read(t, x), rows - 1, col) - moved) <= BF16_ROUNDOFF * fabs(moved),
                  "the last value is not %g", moved);
}

static void groups(void) {
    static const Spec specs[] = {{3, 4, 16}, {1, 1, 1}, {5, 7, 37}, {2, 36, 1152}, {600, 3, 8}};
    run_all(groups_scene, specs, COUNT_OF(specs));
}

int main(int argc, char **argv) {
    static const KernelTest tests[] = {KERNEL_TEST(patches), KERNEL_TEST(merging),
                                       KERNEL_TEST(groups)};
    return suite_main(argc, argv, tests, COUNT_OF(tests), OWN_KERNELS);
}
