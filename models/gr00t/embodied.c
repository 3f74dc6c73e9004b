#include "models/gr00t/embodied.h"

static const Activation relu = {.kind = ACTIVATION_RELU};

static Slot declare_slice(ParamTable *table, const char *module, const char *suffix, Param param) {
    Slot slot = {0};
    char *name = xformat("%s.%s", module, suffix);
    params_add_named(table, &slot, name, param);
    free(name);
    return slot;
}

/* NVIDIA's trainer does not take `b` for a bias, so it decays. */
static Embodied declare_slices(ParamTable *table, const char *module, Param weight,
                               int embodiment) {
    weight.index = embodiment;
    Param bias = weight;
    bias.kind = PARAM_BIAS;
    bias.rows = 1;
    Embodied w = {.weight = declare_slice(table, module, "W", weight)};
    w.bias = declare_slice(table, module, "b", bias);
    w.stride = table->sizes[w.weight.bank] - w.weight.offset;
    return w;
}

Embodied embodied_declare(Gr00t *g, ParamTable *table, const char *module, int64_t inputs,
                          int64_t outputs) {
    const Gr00tData *data = &g->setup.data;
    Param weight = {.kind = PARAM_TABLE,
                    .rows = inputs,
                    .cols = outputs,
                    .decays = true,
                    .stack = g->config.embodiments};
    bool held[GR00T_MAX_EMBODIMENTS] = {0};
    Embodied first = {0};
    for (int i = 0; i < data->embodiment_count; i++) {
        Embodied w = declare_slices(table, module, weight, data->embodiments[i]);
        held[data->embodiments[i]] = true;
        if (i == 0) first = w;
    }
    for (int embodiment = 0; embodiment < g->config.embodiments; embodiment++)
        if (!held[embodiment]) declare_slices(&g->model.spare, module, weight, embodiment);
    return first;
}

/* Neighbouring examples of one embodiment. Start from {0}. */
typedef struct {
    int64_t first, end;
    Slot weight, bias;
} Run;

static bool next_run(const Gr00tInputs *in, const Embodied *w, Run *run) {
    if (run->end == in->examples) return false;
    int place = example_embodiment(in, run->end);
    *run = (Run){run->end, run->end, w->weight, w->bias};
    while (run->end < in->examples && example_embodiment(in, run->end) == place) run->end++;
    run->weight.offset += place * w->stride;
    run->bias.offset += place * w->stride;
    return true;
}

static Tensor rows_of(const Ctx *c, Tensor x, Run run) {
    int64_t each = x.rows / inputs_of(c)->examples;
    return tensor_rows(x, run.first * each, (run.end - run.first) * each);
}

void embodied(Ctx *c, Tensor out, Tensor x, const Embodied *w) {
    for (Run run = {0}; next_run(inputs_of(c), w, &run);)
        ctx_matmul(c, (Matmul){MATMUL_NN, rows_of(c, out, run), rows_of(c, x, run),
                               ctx_weight(c, run.weight), .bias = ctx_weight(c, run.bias)});
}

void embodied_backward(Ctx *c, Tensor dx, Tensor dout, Tensor x, const Embodied *w) {
    for (Run run = {0}; next_run(inputs_of(c), w, &run);) {
        Tensor d = rows_of(c, dout, run), dweight = ctx_grad(c, run.weight);
        if (dweight.data) {
            column_sum(c->dev, ctx_grad(c, run.bias), d);
            ctx_matmul(c, (Matmul){MATMUL_TN, dweight, rows_of(c, x, run), d, .addend = dweight});
        }
        if (dx.data)
            ctx_matmul(c,
                       (Matmul){MATMUL_NT, rows_of(c, dx, run), d, .b = ctx_weight(c, run.weight)});
    }
}

Tensor embodied_mlp(Ctx *c, Tensor out, Tensor x, const EmbodiedMlp *w) {
    Tensor hidden = ctx_tensor(c, x.rows, w->first.weight.cols);

    embodied(c, hidden, x, &w->first);
    activate(c->dev, &relu, hidden, hidden);
    embodied(c, out, hidden, &w->second);
    return hidden;
}

void embodied_mlp_backward(Ctx *c, Tensor dx, Tensor dout, Tensor x, Tensor hidden,
                           const EmbodiedMlp *w) {
    Tensor dhidden = ctx_tensor(c, hidden.rows, hidden.cols);

    embodied_backward(c, dhidden, dout, hidden, &w->second);
    activate_backward(c->dev, &relu, dhidden, dhidden, hidden);
    embodied_backward(c, dx, dhidden, x, &w->first);
}
