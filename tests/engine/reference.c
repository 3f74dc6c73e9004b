#include "tests/engine/reference.h"

double expected_number(const char *model, const char *key) {
    return number_of(read_json(model, "expected.json"), key);
}

NamedTensors expected_tensors(const char *model, const char *prefix) {
    return read_tensors(format("%s/reference.safetensors", model), prefix);
}

void assert_reference_gradients(const char *run, const char *model) {
    assert_near(metric_at(run, "loss", 1), expected_number(model, "loss"), 1e-4, "the loss");
    assert_tensors_near(read_gradients(run), expected_tensors(model, "grad/"), 1e-4);
}

void assert_follows_trainer(const char *run, const char *model, NamedTensors trained) {
    Json *steps = json_get(read_json(model, "expected.json"), "steps");
    assert_int_equal(json_length(steps), 10);
    assert_int_equal(json_length(metrics_with(run, "loss")), 10);
    for (int step = 1; step <= 10; step++) {
        Json *line = json_object_array_get_idx(steps, (size_t)step - 1);
        double norm = number_of(line, "grad_norm");
        assert_near(metric_at(run, "loss", step), number_of(line, "loss"), 1e-3,
                    format("the loss of step %d", step));
        assert_near(metric_at(run, "grad_norm", step), norm, 1e-3 * norm,
                    format("the gradient norm of step %d", step));
        assert_near(metric_at(run, "learning_rate", step), number_of(line, "learning_rate"), 1e-12,
                    format("the learning rate of step %d", step));
    }
    assert_tensors_near(trained, expected_tensors(model, "trained/"), 1e-3);
}
