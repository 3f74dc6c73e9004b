/* The prompt with its images in place, Qwen3's first layers, and the context Z that they make. A
 * block of the transformer attends to Z's text or to its images, so the two are kept apart. */
#include "models/decoder/block.h"
#include "models/gr00t/inputs.h"
#include "models/layers/layer_norm.h"
#include "models/layers/token_table.h"

static void interleave(Ctx *c, Tensor tokens, Tensor text, Tensor images) {
    device_zero(c->dev, STREAM_COMPUTE, tokens.data, tensor_bytes(tokens));
    scatter_add_rows(c->dev, tokens, text, inputs_of(c)->text_rows);
    scatter_add_rows(c->dev, tokens, images, inputs_of(c)->image_rows);
}

/* ---- Prompt ---- */

static void prompt_forward(Ctx *c, const void *layers, void *acts, Tensor out, Tensor in) {
    (void)acts;
    const TokenTable *w = layers;
    if (!out.data) return;
    WITH_SCRATCH (c) {
        Tensor text = ctx_tensor(c, inputs_of(c)->text_ids.cols, out.cols);
        gather_rows(c->dev, text, ctx_weight(c, w->table), inputs_of(c)->text_ids);
        interleave(c, out, text, in);
    }
    ctx_trace(c, "llm.embed", out);
}

static void prompt_backward(Ctx *c, const void *layers, void *acts, Tensor d, Tensor in) {
    (void)acts;
    const TokenTable *w = layers;
    Tensor dimages = ctx_tensor(c, in.rows, in.cols);

    if (ctx_grad(c, w->table).data) token_lookup_backward(c, d, w);
    gather_rows(c->dev, dimages, d, inputs_of(c)->image_rows);
    convert(c->dev, unit_din(d, in), dimages, 1, OVERWRITE);
}

static const UnitKind prompt_kind = {0, prompt_forward, prompt_backward,
                                     .backward_reads_no_weights = true};

/* ---- Context ---- */

typedef struct {
    Norm final_norm;
    AffineNorm vlln;
} Context;

typedef struct {
    NormActs hidden;
    LayerNormActs z;
} ContextActs;

static void context_forward(Ctx *c, const void *layers, void *acts, Tensor out, Tensor in) {
    const Context *w = layers;
    ContextActs *a = acts;

    norm(c, &a->hidden, in, &w->final_norm);
    layer_norm(c, &a->z, a->hidden.out, &w->vlln);
    if (!out.data) return;
    gather_rows(c->dev, c->shared[SHARED_TEXT], a->z.out, inputs_of(c)->text_rows);
    gather_rows(c->dev, c->shared[SHARED_IMAGES], a->z.out, inputs_of(c)->image_rows);
    ctx_trace(c, "llm.out", a->hidden.out);
    ctx_trace(c, "vlln", a->z.out);
}

static void context_backward(Ctx *c, const void *layers, void *acts, Tensor d, Tensor in) {
    const Context *w = layers;
    const ContextActs *a = acts;
    Tensor dtext = ctx_narrow(c, c->dshared[SHARED_TEXT]);
    Tensor dimages = ctx_narrow(c, c->dshared[SHARED_IMAGES]);
    Tensor dz = a->z.out, dhidden = a->hidden.out, none = {0};

    interleave(c, dz, dtext, dimages);
    ctx_trace(c, "d.vlln", dz);
    layer_norm_backward(c, dz, none, &a->z, &w->vlln);
    convert(c->dev, dhidden, dz, 1, OVERWRITE);
    ctx_trace(c, "d.llm.out", dhidden);
    norm_backward(c, unit_din(d, in), none, &a->hidden, in, &w->final_norm);
}

static const UnitKind context_kind = {sizeof(ContextActs), context_forward,
                                      .backward = context_backward};

/* ---- The tensor tables ---- */

static void add_prompt(Gr00t *g) {
    Model *model = &g->model;
    Unit *unit = model_add_unit(model, &prompt_kind, sizeof(TokenTable));
    unit->table.training = training_if(g->setup.tuning.tune_llm, TRAIN_AS_ADAPTED);
    *(TokenTable *)unit->layers = token_table_declare(
        &unit->table, LANGUAGE_ROOT ".model.embed_tokens", model->vocab_size, model->width);
    params_add(&model->spare, &(Slot){0}, PARAM_TABLE, model->vocab_size, model->width,
               LANGUAGE_ROOT ".lm_head");
}

static void add_context(Gr00t *g) {
    Model *model = &g->model;
    Unit *unit = model_add_unit(model, &context_kind, sizeof(Context));
    ParamTable *table = &unit->table;
    Context *w = unit->layers;
    unit->output.cols = 0;
    model->shared[SHARED_TEXT] = (Shared){{ROWS_TEXT_TOKENS, model->width}, model->units.count - 1};
    model->shared[SHARED_IMAGES] =
        (Shared){{ROWS_IMAGE_TOKENS, model->width}, model->units.count - 1};

    table->training = training_if(g->setup.tuning.tune_llm, TRAIN_AS_ADAPTED);
    w->final_norm = norm_declare(table, LANGUAGE_ROOT, "model.norm", model->width,
                                 g->config.language.attention.eps);
    params_let_decay(table, w->final_norm.weight);
    table->training = training_if(g->setup.tuning.tune_vlln, TRAIN_WHOLE);
    w->vlln = layer_norm_declare(table, HEAD_ROOT, "vlln", model->width, 1e-5F);
}

void gr00t_add_language(Gr00t *g) {
    const DecoderConfig *config = &g->config.language;
    const Gr00tTuning *tuning = &g->setup.tuning;
    add_prompt(g);
    for (int layer = 0; layer < config->layers; layer++) {
        bool tuned = tuning->tune_llm || config->layers - layer <= tuning->tune_top_llm_layers;
        decoder_add_block(&g->model, config, LANGUAGE_ROOT ".model", layer,
                          training_if(tuned, TRAIN_AS_ADAPTED));
    }
    add_context(g);
}
