/* GR00T's config.json, and that of its backbone, which the released checkpoint leaves out. */
#pragma once

#include "models/decoder/decoder_config.h"
#include "models/gr00t/gr00t.h"

enum { PATCH_SIDE = 14, TOKEN_SIDE_PIXELS = 2 * PATCH_SIDE, TIME_CODE_WIDTH = 256 };

typedef struct {
    int width, mlp_width, layers, heads;
    int table_side; /* of the square grid of learned positions */
    float eps;
} VisionConfig;

typedef struct {
    int width, layers, heads, head_dim, out_width;
    int text_period; /* one cross-attention block in so many reads the text, and the rest the images
                      */
    float dropout;
} DitConfig;

typedef struct {
    VisionConfig vision;
    DecoderConfig language; /* with only the layers that are kept */
    DitConfig dit;
    int image_token_id;
    int embodiments, state_width, action_width, action_steps, action_positions, hidden_width;
    int time_buckets, sampling_rounds;
    double noise_alpha, noise_limit;
    Gr00tTuning tuning;
} Gr00tConfig;

bool gr00t_config_parse(Gr00tConfig *out, Json *json, Json *backbone, Error *err);
bool gr00t_config_check(const Gr00tConfig *config, const Gr00tSetup *setup, Error *err);
void gr00t_config_record(Json *json, const Gr00tTuning *tuning);
