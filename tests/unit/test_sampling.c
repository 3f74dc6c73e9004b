#include <math.h>

#include "engine/commands/sampling.h"
#include "tests/support/support.h"

enum { VOCAB = 4, DRAWS = 1000 };

/* The tokens' probabilities are 0.1, 0.4, 0.2 and 0.3, and the draws are evenly spaced. */
static void assert_shares(Sampling sampling, const double want[VOCAB]) {
    float logits[VOCAB] = {logf(1), logf(4), logf(2), logf(3)};
    int picks[VOCAB] = {0};
    for (int i = 0; i < DRAWS; i++)
        picks[sampling_pick(&sampling, logits, VOCAB, (i + 0.5) / DRAWS)]++;
    for (int id = 0; id < VOCAB; id++) assert_true(fabs(picks[id] - want[id] * DRAWS) < 1);
}

static void temperature_sharpens(void **state) {
    (void)state;
    assert_shares((Sampling){1, 0, 1}, (double[]){0.1, 0.4, 0.2, 0.3});
    assert_shares((Sampling){0.5, 0, 1}, (double[]){1 / 30., 16 / 30., 4 / 30., 9 / 30.});
    assert_shares((Sampling){0, 0, 1}, (double[]){0, 1, 0, 0});
}

static void top_p_applies_to_what_top_k_leaves(void **state) {
    (void)state;
    assert_shares((Sampling){1, 3, 1}, (double[]){0, 4 / 9., 2 / 9., 3 / 9.});
    assert_shares((Sampling){1, 0, 0.75}, (double[]){0, 4 / 9., 2 / 9., 3 / 9.});
    assert_shares((Sampling){1, 3, 0.75}, (double[]){0, 4 / 7., 0, 3 / 7.});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(temperature_sharpens),
        cmocka_unit_test(top_p_applies_to_what_top_k_leaves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
