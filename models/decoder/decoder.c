#include "models/decoder/decoder.h"

#include "models/decoder/block.h"
#include "models/layers/token_loss.h"

typedef struct {
    Model model;
    Rotary rotary;
} Decoder;

/* ---- Embedding ---- */

static void embedding_forward(Ctx *c, const void *table, void *acts, Tensor out, Tensor in) {
    (void)acts, (void)in;
    if (out.data) token_lookup(c, out, table);
}

static void embedding_backward(Ctx *c, const void *table, void *acts, Tensor d, Tensor in) {
    (void)acts, (void)in;
    token_lookup_backward(c, d, table);
}

static const UnitKind embedding_kind = {0, embedding_forward, embedding_backward,
                                        .backward_reads_no_weights = true};

/* ---- Head: only the rows that predict a target get this far ---- */

typedef struct {
    TokenTable projection;
    Norm norm;
} Head;

typedef struct {
    Tensor rows; /* (M, C) */
    NormActs normed;
} HeadActs;

static void head_forward(Ctx *c, const void *layers, void *acts, Tensor out, Tensor in) {
    (void)out;
    const Head *w = layers;
    HeadActs *a = acts;
    a->rows = ctx_tensor(c, c->batch.target_rows.cols, in.cols);

    gather_rows(c->dev, a->rows, in, c->batch.target_rows);
    norm(c, &a->normed, a->rows, &w->norm);
    if (c->logits.data)
        token_logits(c, c->logits, a->normed.out, &w->projection);
    else if (!c->training) /* Training scores in backward, where the logits are needed anyway. */
        token_loss(c, a->normed.out, &w->projection);
}

static void head_backward(Ctx *c, const void *layers, void *acts, Tensor d, Tensor in) {
    (void)in;
    const Head *w = layers;
    const HeadActs *a = acts;
    Tensor drows = a->normed.out;

    token_loss(c, a->normed.out, &w->projection);
    norm_backward(c, drows, (Tensor){0}, &a->normed, a->rows, &w->norm);
    device_zero(c->dev, STREAM_COMPUTE, d.data, tensor_bytes(d));
    scatter_add_rows(c->dev, d, drows, c->batch.target_rows);
}

static const UnitKind head_kind = {sizeof(HeadActs), head_forward, .backward = head_backward};

/* ---- The tensor tables ---- */

static TokenTable add_embedding(Model *model, const DecoderConfig *config) {
    Unit *unit = model_add_unit(model, &embedding_kind, sizeof(TokenTable));
    TokenTable *w = unit->layers;
    *w = token_table_declare(&unit->table, DECODER_EMBEDDING, config->vocab_size, config->width);
    model->looks_up_token_rows = w->rows.rows > 0;
    return *w;
}

static void add_head(Model *model, const DecoderConfig *config, TokenTable embedding) {
    Unit *unit = model_add_unit(model, &head_kind, sizeof(Head));
    Head *w = unit->layers;
    if (config->tied) {
        unit->tied_to = 0;
        w->projection = token_table_tied(embedding);
    } else {
        w->projection =
            token_table_declare(&unit->table, DECODER_HEAD, config->vocab_size, config->width);
    }
    w->norm = norm_declare(&unit->table, "model", "norm", config->width, config->attention.eps);
}

static void fill_positions(const Model *model, float *table, int64_t positions) {
    rotary_fill(&((const Decoder *)model)->rotary, table, positions);
}

static Model *adapt(const Model *model, const Adaptation *adaptation, Error *err) {
    return decoder_create(model->config, adaptation, err);
}

Model *decoder_create(Json *json, const Adaptation *adaptation, Error *err) {
    Json *saved = json_copy(json);
    DecoderConfig config;
    if (!decoder_config_parse(&config, saved, err)) {
        json_object_put(saved);
        return NULL;
    }
    Decoder *decoder = NEW(Decoder);
    decoder->rotary = config.rotary;
    decoder->model = (Model){.family = config.family,
                             .width = config.width,
                             .vocab_size = config.vocab_size,
                             .padding_id = config.padding_id,
                             .context_length = config.context_length,
                             .init_std = config.init_std,
                             .config = saved,
                             .adaptation = adaptation,
                             .position_width = config.attention.head_dim,
                             .fill_positions = fill_positions,
                             .adapt = adapt};
    Model *model = &decoder->model;
    TokenTable embedding = add_embedding(model, &config);
    for (int layer = 0; layer < config.layers; layer++)
        decoder_add_block(model, &config, "model", layer, TRAIN_AS_ADAPTED);
    add_head(model, &config, embedding);
    return model;
}
