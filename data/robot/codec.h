/* Between a robot's own units and the model's. Like the policy server, it knows only the modality
 * config and the tag's entry of statistics.json, so what trains is what is served. */
#pragma once

#include "data/robot/config/modality.h"

enum { CODEC_MAX_JOINTS = 1024 };

typedef struct {
    bool percentiles, clip, sin_cos;
} CodecSettings;

typedef struct Codec Codec;

/* The config is placed, and outlives the codec. */
Codec *codec_create(const ModalityConfig *config, CodecSettings settings, const Json *statistics,
                    Error *err);
void codec_free(Codec *codec);

/* Of a normalised state: sines and cosines count twice. */
int32_t codec_state_width(const ModalityConfig *config, CodecSettings settings);
/* Whether a joint's range is empty at every step, so that its value tells the model nothing. */
bool codec_state_is_flat(const Codec *codec, int32_t joint);
bool codec_action_is_flat(const Codec *codec, int32_t joint);

/* Each takes one time step. `state` is the raw one that relative actions start from. */
void codec_encode_state(float *out, const Codec *codec, const float *state);
void codec_encode_action(float *out, const Codec *codec, int32_t step, const float *action,
                         const float *state);
void codec_decode_action(float *out, const Codec *codec, int32_t step, const float *normalized,
                         const float *state);
