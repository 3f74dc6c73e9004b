#include <math.h>
#include <stdatomic.h>

#include "base/floats.h"
#include "base/json.h"
#include "base/random.h"
#include "base/threads.h"
#include "tests/support/support.h"

static void master_weights_split_and_join_exactly(void **state) {
    (void)state;
    for (uint64_t i = 0; i < 1000000; i++) {
        uint32_t bits = (uint32_t)random_at(1, i);
        if (i % 4 == 0) bits = (bits & 0xffff0000U) | 0x8000U; /* a tie */
        float master = float_from_bits(bits);
        if (!(fabsf(master) < 1e38F) || fabsf(master) < 1e-37F) continue;
        Bf16 weight = master_weight(master);
        assert_int_equal(float_bits(master_join(weight, master_remainder(master))), bits);
        assert_true(fabsf(bf16_to_float(weight) - master) <= fabsf(master) / 256);
    }
}

static void half_precision_rounds_to_nearest_even(void **state) {
    (void)state;
    assert_true(f16_to_float(0x3c00) == 1.0F && f16_to_float(0x0001) == 0x1p-24F);
    assert_true(f16_to_float(0xfbff) == -65504.0F && isinf(f16_to_float(0x7c00)));
    for (uint16_t half = 0; half < 0x7bff; half++) {
        float low = f16_to_float(half), tie = (low + f16_to_float(half + 1)) / 2;
        assert_int_equal(f16_from_float(-low), half | 0x8000);
        assert_int_equal(f16_from_float(tie), half + (half & 1));
        assert_int_equal(f16_from_float(nextafterf(tie, 0)), half);
    }
    assert_int_equal(f16_from_float(65520.0F), 0x7c00);
}

static void count_visit(void *context, int64_t task, int thread) {
    (void)thread;
    ((atomic_int *)context)[task]++;
}

static void pool_runs_each_task_once(void **state) {
    (void)state;
    ThreadPool *pool = pool_create(5);
    for (int round = 0; round < 2000; round++) {
        atomic_int visits[16] = {0};
        pool_run(pool, round % 16, count_visit, visits);
        for (int task = 0; task < 16; task++) assert_int_equal(visits[task], task < round % 16);
    }
    pool_free(pool);
}

static void json_errors_name_the_place(void **state) {
    (void)state;
    Error err;
    const char *dir = scratch_dir();
    const char *broken = write_text(dir, "a.json", "{\n  \"a\": 1,\n  \"b\" 2\n}");
    assert_refused(json_read_object(broken, &err), &err, "a.json: line 3, column 7");
    assert_refused(json_read_object(write_text(dir, "b.json", "{} x"), &err), &err, "more text");
    assert_refused(json_read_object(write_text(dir, "c.json", "{\"a\":"), &err), &err, "end of");

    Json *marked = json_read_object(write_text(dir, "d.json", "\xef\xbb\xbf{\"a\":2}\r\n"), &err);
    assert_int_equal(json_get_int(marked, "a", 0), 2);
    json_object_put(marked);
}

static void names_cannot_leave_their_folder(void **state) {
    (void)state;
    assert_true(path_stays_inside("a/b..c/model.safetensors"));
    const char *escapes[] = {"", "/etc/passwd", "..", "../a", "a/../../b", "a/.."};
    for (size_t i = 0; i < COUNT_OF(escapes); i++) assert_false(path_stays_inside(escapes[i]));
}

static void a_failed_write_is_reported(void **state) {
    (void)state;
    Error err;
    assert_false(file_write("/dev/full", "x", 1, &err));
    assert_contains(err.message, "No space left");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(master_weights_split_and_join_exactly),
        cmocka_unit_test(half_precision_rounds_to_nearest_even),
        cmocka_unit_test(pool_runs_each_task_once),
        cmocka_unit_test(json_errors_name_the_place),
        cmocka_unit_test(names_cannot_leave_their_folder),
        cmocka_unit_test(a_failed_write_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
