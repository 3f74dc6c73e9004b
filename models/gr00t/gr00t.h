/* NVIDIA's GR00T N1.6: images and a prompt become a context, from which a diffusion transformer
 * turns noise into a chunk of actions.
 *
 *   B examples   T state steps   S state width   H action steps   A action width
 *   D the transformer's width   R = T + H, its rows for each example */
#pragma once

#include "models/model.h"

enum { GR00T_MAX_EMBODIMENTS = 256 };

/* Under the names that they have in config.json. */
typedef struct {
    bool tune_visual, tune_llm, tune_vlln, tune_projector, tune_diffusion_model;
    int tune_top_llm_layers;
    double state_dropout_prob;
} Gr00tTuning;

/* What the examples will be like. Memory is planned for the largest. */
typedef struct {
    int32_t tokens, text_tokens; /* the most: of all kinds, and of those that are not images */
    int32_t images, pixels;      /* the most in an example */
    int32_t image_token_id, largest_token_id;
    int32_t state_steps, state_width;
    int32_t action_steps, action_width;
    int32_t embodiments[GR00T_MAX_EMBODIMENTS]; /* only their encoders are held */
    int embodiment_count;
} Gr00tData;

typedef struct {
    Gr00tTuning tuning;
    Gr00tData data;
} Gr00tSetup;

typedef struct {
    int32_t height, width;
} Gr00tImageSize;

typedef struct {
    const int32_t *ids;
    int32_t tokens, images, embodiment;
    const Gr00tImageSize *image_sizes;
    const uint8_t *pixels;             /* the images back to back, each (height, width, RGB) */
    const float *state;                /* (T, S) */
    const float *action, *action_mask; /* (H, A); the sampler reads neither */
    const float *noise, *time;         /* (H, A) and one value; NULL draws them from the key */
} Gr00tExample;

/* True of any version's config.json, so that the others are refused by name. */
bool gr00t_is_named_by(const Json *config);
/* `json` is config.json, and `backbone` is Eagle's, or NULL for the released sizes. With no
 * `setup`, the tuning is config.json's and the data is a new embodiment with two square cameras. */
Model *gr00t_create(Json *json, Json *backbone, const Gr00tSetup *setup,
                    const Adaptation *adaptation, Error *err);
/* NULL for another family's model. */
const Gr00tSetup *gr00t_setup(const Model *model);

/* The key decides the noise, the time and all dropout. Every example takes the room of the longest,
 * so split_step deals them to the ranks in turn. */
Sequence gr00t_sequence(const Model *model, const Gr00tExample *example, uint64_t key);
