#include "models/gr00t/inputs.h"

/* What a plan assumes without data: SO-100's two cameras and a short task. */
enum { USUAL_CAMERAS = 2, USUAL_SIDE = 252, USUAL_TEXT_TOKENS = 40, NEW_EMBODIMENT = 10 };

static const Adaptation no_adaptation;

static Gr00tData usual_data(const Gr00tConfig *config) {
    int32_t pixels = USUAL_CAMERAS * USUAL_SIDE * USUAL_SIDE;
    return (Gr00tData){.tokens =
                           USUAL_TEXT_TOKENS + pixels / (TOKEN_SIDE_PIXELS * TOKEN_SIDE_PIXELS),
                       .text_tokens = USUAL_TEXT_TOKENS,
                       .images = USUAL_CAMERAS,
                       .pixels = pixels,
                       .image_token_id = config->image_token_id,
                       .state_steps = 1,
                       .state_width = config->state_width,
                       .action_steps = config->action_steps,
                       .action_width = config->action_width,
                       .embodiments = {NEW_EMBODIMENT % config->embodiments},
                       .embodiment_count = 1};
}

static void fill_positions(const Model *model, float *table, int64_t positions) {
    rotary_fill(&((const Gr00t *)model)->config.language.rotary, table, positions);
}

static Model *adapt(const Model *model, const Adaptation *adaptation, Error *err);

static Model *assemble(Json *json, const Gr00tConfig *config, const Gr00tSetup *setup,
                       const Adaptation *adaptation) {
    Gr00t *g = NEW(Gr00t);
    g->config = *config;
    g->setup = *setup;
    g->model = (Model){.family = "GR00T N1.6",
                       .spare = {.adaptation = &no_adaptation, .training = TRAIN_NEVER},
                       .width = config->language.width,
                       .vocab_size = config->language.vocab_size,
                       .padding_id = config->image_token_id,
                       .context_length = config->language.context_length,
                       .init_std = config->language.init_std,
                       .adaptation = adaptation,
                       .config = json_copy(json),
                       .position_width = config->language.attention.head_dim,
                       .fill_positions = fill_positions,
                       .inputs_size = sizeof(Gr00tInputs),
                       .stage = gr00t_stage,
                       .sampling_rounds = config->sampling_rounds,
                       .adapt = adapt};
    gr00t_config_record(g->model.config, &setup->tuning);
    gr00t_add_vision(g);
    gr00t_add_language(g);
    gr00t_add_encoders(g);
    gr00t_add_dit(g);
    return &g->model;
}

static Model *adapt(const Model *model, const Adaptation *adaptation, Error *err) {
    (void)err;
    const Gr00t *g = (const Gr00t *)model;
    return assemble(model->config, &g->config, &g->setup, adaptation);
}

Model *gr00t_create(Json *json, Json *backbone, const Gr00tSetup *setup,
                    const Adaptation *adaptation, Error *err) {
    Gr00tConfig config;
    if (!gr00t_config_parse(&config, json, backbone, err)) return NULL;
    Gr00tSetup chosen = setup ? *setup : (Gr00tSetup){config.tuning, usual_data(&config)};
    return gr00t_config_check(&config, &chosen, err) ? assemble(json, &config, &chosen, adaptation)
                                                     : NULL;
}

const Gr00tSetup *gr00t_setup(const Model *model) {
    return model->stage == gr00t_stage ? &((const Gr00t *)model)->setup : NULL;
}

Sequence gr00t_sequence(const Model *model, const Gr00tExample *example, uint64_t key) {
    Sequence sequence = {
        .dropout_key = key, .inputs = example, .room = gr00t_setup(model)->data.tokens};
    if (!example) return sequence;
    assert(example->tokens <= sequence.room);
    sequence.ids = example->ids;
    sequence.length = example->tokens;
    return sequence;
}
