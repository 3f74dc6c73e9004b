/* config.json of the Llama, Mistral, Qwen2 and Qwen3 families, with transformers' defaults. */
#pragma once

#include "models/decoder/rotary.h"
#include "models/layers/self_attention.h"

enum { DECODER_MAX_LAYERS = 1024 };

typedef struct {
    const char *family;
    int vocab_size, width, mlp_width, layers, context_length;
    int padding_id;
    AttentionShape attention;
    bool windowed[DECODER_MAX_LAYERS]; /* the layers that use attention.window */
    bool mlp_bias, tied;
    bool head_norms_decay; /* as in GR00T's trainer */
    float init_std;
    Rotary rotary;
} DecoderConfig;

bool decoder_config_parse(DecoderConfig *out, Json *json, Error *err);
