/* SigLIP2 over each image alone, and the projector that makes a token of every four patches. */
#include "models/gr00t/inputs.h"
#include "models/layers/full_attention.h"
#include "models/layers/layer_norm.h"
#include "models/layers/mlp.h"

#define PROJECTOR_ROOT "backbone.model.mlp1"

static const Patches patch_cutting = {PATCH_SIDE, 1 / 127.5F, -1};

/* ---- Patch embedding ---- */

typedef struct {
    Linear projection;
    Slot positions; /* (learned positions, C) */
} Embedding;

typedef struct {
    Tensor patches, resampling;
} EmbeddingActs;

static void embedding_forward(Ctx *c, const void *layers, void *acts, Tensor out, Tensor in) {
    (void)in;
    const Embedding *w = layers;
    EmbeddingActs *a = acts;
    a->resampling = ctx_narrow(c, inputs_of(c)->resampling);
    a->patches = ctx_tensor(c, a->resampling.rows, w->projection.weight.cols);

    for (ImageRun run = {0}; next_image_run(inputs_of(c), &run);)
        image_patches(c->dev, &patch_cutting, tensor_rows(a->patches, run.first_patch, run.patches),
                      run.pixels);
    if (!out.data) return;
    linear(c, out, a->patches, &w->projection);
    ctx_matmul(c,
               (Matmul){MATMUL_NN, out, a->resampling, ctx_weight(c, w->positions), .addend = out});
    ctx_trace(c, "vision.embed", out);
}

static void embedding_backward(Ctx *c, const void *layers, void *acts, Tensor d, Tensor in) {
    (void)in;
    const Embedding *w = layers;
    const EmbeddingActs *a = acts;
    Tensor dpositions = ctx_grad(c, w->positions);

    if (dpositions.data)
        ctx_matmul(c, (Matmul){MATMUL_TN, dpositions, a->resampling, d, .addend = dpositions});
    linear_backward(c, (Tensor){0}, d, a->patches, &w->projection);
}

static const UnitKind embedding_kind = {sizeof(EmbeddingActs), embedding_forward,
                                        .backward = embedding_backward};

/* ---- Layer ---- */

typedef struct {
    FullAttention attention;
    Mlp mlp;
    AffineNorm attention_norm, mlp_norm;
} Layer;

typedef struct {
    LayerNormActs attention_in, mlp_in;
    FullAttentionActs attention;
    MlpActs mlp;
} LayerActs;

static void layer_forward(Ctx *c, const void *layers, void *acts, Tensor out, Tensor in) {
    const Layer *w = layers;
    LayerActs *a = acts;
    Tensor middle = ctx_tensor(c, in.rows, in.cols), none = {0};

    layer_norm(c, &a->attention_in, in, &w->attention_norm);
    full_attention(c, &a->attention, middle, a->attention_in.out, none, &w->attention);
    add_layer_norm(c, &a->mlp_in, middle, in, &w->mlp_norm);
    mlp(c, &a->mlp, out, a->mlp_in.out, middle, &w->mlp);
    ctx_trace(c, "vision.layer", out);
}

static void layer_backward(Ctx *c, const void *layers, void *acts, Tensor d, Tensor in) {
    (void)in;
    const Layer *w = layers;
    const LayerActs *a = acts;
    Tensor none = {0};

    mlp_backward(c, &a->mlp, d, a->mlp_in.out, &w->mlp);
    layer_norm_backward(c, d, d, &a->mlp_in, &w->mlp_norm);
    full_attention_backward(c, &a->attention, none, d, a->attention_in.out, none, &w->attention);
    layer_norm_backward(c, d, d, &a->attention_in, &w->attention_norm);
}

static const UnitKind layer_kind = {sizeof(LayerActs), layer_forward, .backward = layer_backward};

/* ---- Projector ---- */

typedef struct {
    Mlp mlp;
    AffineNorm patch_norm, token_norm;
} Projector;

typedef struct {
    LayerNormActs patches, tokens;
    Tensor merged; /* (patches / 4, 4C) */
    MlpActs mlp;
} ProjectorActs;

static Tensor patches_of(Tensor patches, ImageRun run) {
    return tensor_rows(patches, run.first_patch, run.patches);
}

static Tensor tokens_of(Tensor tokens, ImageRun run) {
    return tensor_rows(tokens, run.first_patch / 4, run.patches / 4);
}

static void projector_forward(Ctx *c, const void *layers, void *acts, Tensor out, Tensor in) {
    const Projector *w = layers;
    ProjectorActs *a = acts;
    a->merged = ctx_tensor(c, in.rows / 4, 4 * in.cols);

    layer_norm(c, &a->patches, in, &w->patch_norm);
    for (ImageRun run = {0}; next_image_run(inputs_of(c), &run);)
        pixel_unshuffle(c->dev, tokens_of(a->merged, run), patches_of(a->patches.out, run),
                        run.across);
    layer_norm(c, &a->tokens, a->merged, &w->token_norm);
    mlp(c, &a->mlp, out, a->tokens.out, (Tensor){0}, &w->mlp);
    ctx_trace(c, "vision.out", a->patches.out);
    ctx_trace(c, "projector.in", a->merged);
    ctx_trace(c, "projector.out", out);
}

static void projector_backward(Ctx *c, const void *layers, void *acts, Tensor d, Tensor in) {
    const Projector *w = layers;
    const ProjectorActs *a = acts;
    Tensor dmerged = a->tokens.out, none = {0};

    mlp_backward(c, &a->mlp, d, a->tokens.out, &w->mlp);
    layer_norm_backward(c, dmerged, none, &a->tokens, &w->token_norm);
    for (ImageRun run = {0}; next_image_run(inputs_of(c), &run);)
        pixel_shuffle(c->dev, patches_of(a->patches.out, run), tokens_of(dmerged, run), run.across);
    layer_norm_backward(c, unit_din(d, in), none, &a->patches, &w->patch_norm);
}

static const UnitKind projector_kind = {sizeof(ProjectorActs), projector_forward,
                                        .backward = projector_backward};

/* ---- The tensor tables ---- */

static Unit *add_unit(Gr00t *g, const UnitKind *kind, size_t size, Extent output) {
    Unit *unit = model_add_unit(&g->model, kind, size);
    unit->output = output;
    unit->table.rows = output.rows;
    unit->table.training = training_if(g->setup.tuning.tune_visual, TRAIN_AS_ADAPTED);
    return unit;
}

static void add_embedding(Gr00t *g, Extent patches) {
    Unit *unit = add_unit(g, &embedding_kind, sizeof(Embedding), patches);
    Embedding *w = unit->layers;
    int64_t side = g->config.vision.table_side;
    w->projection =
        linear_declare_one(&unit->table, VISION_ROOT, "embeddings.patch_embedding",
                           (int64_t)PATCH_SIDE * PATCH_SIDE * IMAGE_CHANNELS, patches.cols);
    params_add(&unit->table, &w->positions, PARAM_TABLE, side * side, patches.cols,
               VISION_ROOT ".embeddings.position_embedding");
}

static Mlp declare_mlp(ParamTable *table, const char *prefix, const VisionConfig *config) {
    Mlp w = {.activation = ACTIVATION_GELU_TANH};
    w.up = linear_declare_one(table, prefix, "mlp.fc1", config->width, config->mlp_width);
    w.down = linear_declare_one(table, prefix, "mlp.fc2", config->mlp_width, config->width);
    return w;
}

static void add_layer(Gr00t *g, Extent patches, int layer) {
    static const char *const names[] = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj",
                                        "self_attn.out_proj"};
    const VisionConfig *config = &g->config.vision;
    Unit *unit = add_unit(g, &layer_kind, sizeof(Layer), patches);
    ParamTable *table = &unit->table;
    Layer *w = unit->layers;
    char *prefix = xformat(VISION_ROOT ".encoder.layers.%d", layer);

    w->attention = full_attention_declare(
        table, prefix, names,
        (FullAttentionShape){config->heads, config->width / config->heads, .x = patches});
    w->mlp = declare_mlp(table, prefix, config);
    w->attention_norm =
        layer_norm_declare(table, prefix, "layer_norm1", config->width, config->eps);
    w->mlp_norm = layer_norm_declare(table, prefix, "layer_norm2", config->width, config->eps);
    free(prefix);
}

static void add_projector(Gr00t *g) {
    const VisionConfig *config = &g->config.vision;
    int64_t merged = 4 * (int64_t)config->width, width = g->model.width;
    Unit *unit =
        add_unit(g, &projector_kind, sizeof(Projector), (Extent){ROWS_IMAGE_TOKENS, width});
    ParamTable *table = &unit->table;
    Projector *w = unit->layers;

    w->patch_norm =
        layer_norm_declare(table, VISION_ROOT, "post_layernorm", config->width, config->eps);
    w->token_norm = layer_norm_declare(table, PROJECTOR_ROOT, "0", merged, 1e-5F);
    w->mlp.up = linear_declare_one(table, PROJECTOR_ROOT, "1", merged, width);
    w->mlp.down = linear_declare_one(table, PROJECTOR_ROOT, "3", width, width);
    w->mlp.activation = ACTIVATION_GELU;
}

/* SigLIP2's pooling head, which GR00T saves and never runs. */
static void add_spare(ParamTable *spare, const VisionConfig *config) {
    int64_t width = config->width;
    params_add_named(spare, &(Slot){0}, VISION_ROOT ".head.probe",
                     (Param){.kind = PARAM_TABLE, .rows = 1, .cols = width, .stack = 1});
    params_add_named(spare, &(Slot){0}, VISION_ROOT ".head.attention.in_proj_weight",
                     (Param){.kind = PARAM_TABLE, .rows = 3 * width, .cols = width});
    params_add_named(spare, &(Slot){0}, VISION_ROOT ".head.attention.in_proj_bias",
                     (Param){.kind = PARAM_BIAS, .rows = 1, .cols = 3 * width});
    linear_declare_one(spare, VISION_ROOT ".head", "attention.out_proj", width, width);
    layer_norm_declare(spare, VISION_ROOT ".head", "layernorm", width, config->eps);
    declare_mlp(spare, VISION_ROOT ".head", config);
}

void gr00t_add_vision(Gr00t *g) {
    Extent patches = {ROWS_PATCHES, g->config.vision.width};
    add_embedding(g, patches);
    for (int layer = 0; layer < g->config.vision.layers; layer++) add_layer(g, patches, layer);
    add_projector(g);
    add_spare(&g->model.spare, &g->config.vision);
}
