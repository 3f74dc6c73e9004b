/* Each family against transformers and its Trainer. */
#include <math.h>

#include "tests/engine/reference.h"

static void check_gradients(const char *model, int ranks) {
    assert_reference_gradients(train(ranks, model, REFERENCE_STEP), model);
}

static void check_ten_steps(const char *model, int ranks) {
    const char *run =
        train(ranks, model, TEN_STEPS " --per_device_train_batch_size %d --validation_file %s",
              2 / ranks, HELD_OUT_ROWS);
    assert_follows_trainer(run, model, read_model(run));
    assert_near(number_of(read_json(run, "all_results.json"), "eval_loss"),
                expected_number(model, "trained_eval_loss"), 1e-3, "the held-out loss");
}

static void gradients(void **model) {
    check_gradients(*model, 1);
}

static void gradients_on_two_ranks(void **model) {
    check_gradients(*model, 2);
}

static void ten_steps(void **model) {
    check_ten_steps(*model, 1);
}

static void ten_steps_on_two_ranks(void **model) {
    check_ten_steps(*model, 2);
}

/* Both errors are from fp32, as root mean squares over batches of two rows. */
static void bf16_errs_at_most_twice_as_much_as_pytorch(void **model) {
    enum { BATCHES = 11 };
    const char *flags = format(GRADIENT_FLAGS " --max_steps %d --global_batch_size 2 "
                                              "--learning_rate 0 --save_steps 1",
                               BATCHES);
    const char *exact = train(1, *model, "%s", flags),
               *rough = train(1, *model, "%s --bf16", flags);
    NamedTensors got[BATCHES], want[BATCHES];
    for (int i = 0; i < BATCHES; i++) {
        got[i] = read_state(rough, i + 1, "exp_avg");
        want[i] = read_state(exact, i + 1, "exp_avg");
    }
    Json *errors = json_get(read_json(*model, "expected.json"), "bf16_errors");
    assert_int_equal(json_object_object_length(errors), got[0].count + 1);
    json_object_object_foreach(errors, name, pytorchs) {
        double squares = 0;
        for (int i = 0; i < BATCHES; i++)
            squares +=
                pow(strcmp(name, "loss") == 0
                        ? metric_at(rough, "loss", i + 1) - metric_at(exact, "loss", i + 1)
                        : relative_error(*named_find(got[i], name), *named_find(want[i], name)),
                    2);
        double error = sqrt(squares / BATCHES);
        assert_near(error, 0, 2 * json_object_get_double(pytorchs), name);
        assert_true(error > 1e-5); /* or it was not bf16 */
    }
}

/* A stage that is asked for runs its collectives even on one rank: on a GPU, through NCCL. */
static void gradients_through_collectives(void **model) {
    assert_reference_gradients(train(1, *model, REFERENCE_STEP " --zero_stage 1"), *model);
}

static void ten_steps_at_stage_3_with_offload(void **model) {
    const char *run = train(1, *model, TEN_STEPS " --zero_stage 3 --offload");
    assert_follows_trainer(run, *model, read_model(run));
}

static void gradients_with_recomputation(void **model) {
    assert_reference_gradients(train(1, *model, REFERENCE_STEP " --gradient_checkpointing"),
                               *model);
}

#define CASE(test, family)                                                                         \
    { #test "/" family, test, NULL, NULL, MODELS "/" family }
#define FAMILY(family)                                                                             \
    CASE(gradients, family), CASE(gradients_on_two_ranks, family), CASE(ten_steps, family),        \
        CASE(ten_steps_on_two_ranks, family),                                                      \
        CASE(bf16_errs_at_most_twice_as_much_as_pytorch, family)

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        FAMILY("llama2"),
        FAMILY("llama3"),
        FAMILY("llama3.1"),
        FAMILY("llama3.2"),
        FAMILY("smollm2"),
        FAMILY("mistral"),
        FAMILY("qwen2"),
        FAMILY("qwen2.5"),
        FAMILY("qwen3"),
        CASE(gradients_through_collectives, "qwen3"),
        CASE(ten_steps_at_stage_3_with_offload, "qwen3"),
        CASE(ten_steps_at_stage_3_with_offload, "mistral"),
        CASE(gradients_with_recomputation, "qwen3"),
    };
    return RUN_TESTS(tests, argc, argv);
}
