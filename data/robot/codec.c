#include "data/robot/codec.h"

#include <math.h>

/* Maps center ± radius to ±1. */
typedef struct {
    double center, radius;
    bool flat;
} Scale;

struct Codec {
    const ModalityConfig *config;
    CodecSettings settings;
    Scale *state;  /* (state joints) */
    Scale *action; /* (steps, action joints) */
};

static bool number_at(double *out, const Json *row, int32_t width, int32_t joint) {
    if (json_length(row) != (size_t)width) return false;
    Json *value = json_object_array_get_idx(row, (size_t)joint);
    *out = json_object_get_double(value);
    return json_is_number(value) && isfinite(*out);
}

/* A relative action has a row for each of `steps`. */
static const Json *statistic(const Json *six, const char *name, const Group *group, int32_t step,
                             int32_t steps) {
    Json *values = json_get(six, name);
    if (!group->relative) return values;
    return json_length(values) == (size_t)steps ? json_object_array_get_idx(values, (size_t)step)
                                                : NULL;
}

static bool read_scales(Scale *scales, const Codec *codec, const Json *six, const Group *group,
                        int32_t step) {
    bool percentiles = codec->settings.percentiles && !group->relative;
    const char *first = group->mean_std ? "mean" : percentiles ? "q01" : "min";
    const char *second = group->mean_std ? "std" : percentiles ? "q99" : "max";
    int32_t steps = codec->config->action.steps;
    for (int32_t i = 0; i < group->width; i++) {
        double a, b;
        if (!number_at(&a, statistic(six, first, group, step, steps), group->width, i) ||
            !number_at(&b, statistic(six, second, group, step, steps), group->width, i))
            return false;
        scales[group->offset + i] = group->mean_std ? (Scale){a, b, b == 0}
                                                    : (Scale){(a + b) / 2, (b - a) / 2,
                                                              fabs(b - a) <= 1e-8 + 1e-5 * fabs(a)};
    }
    return true;
}

static bool read_modality(Scale *scales, const Codec *codec, const Json *statistics,
                          const char *name, const Modality *modality, int32_t step, Error *err) {
    for (const Group *g = modality->groups; g < modality->groups + modality->count; g++) {
        const char *section = g->relative ? "relative_action" : name;
        if (!read_scales(scales, codec, json_get(json_get(statistics, section), g->key), g, step))
            return refuse(err,
                          "the statistics of %s \"%s\" are missing, not finite, or not for %d "
                          "joints and this horizon",
                          section, g->key, g->width);
    }
    return true;
}

Codec *codec_create(const ModalityConfig *config, CodecSettings settings, const Json *statistics,
                    Error *err) {
    const Modality *action = &config->action;
    assert(action->width <= CODEC_MAX_JOINTS);
    Codec *codec = NEW(Codec);
    *codec = (Codec){config, settings, NEW_ARRAY(Scale, config->state.width),
                     NEW_ARRAY(Scale, action->steps * action->width)};
    bool ok = read_modality(codec->state, codec, statistics, "state", &config->state, 0, err);
    for (int32_t step = 0; ok && step < action->steps; step++)
        ok = read_modality(codec->action + step * action->width, codec, statistics, "action",
                           action, step, err);
    if (ok) return codec;
    codec_free(codec);
    return NULL;
}

void codec_free(Codec *codec) {
    if (!codec) return;
    free(codec->state);
    free(codec->action);
    free(codec);
}

int32_t codec_state_width(const ModalityConfig *config, CodecSettings settings) {
    int32_t width = config->state.width;
    for (int32_t i = 0; settings.sin_cos && i < config->state.count; i++)
        if (config->state.groups[i].sin_cos) width += config->state.groups[i].width;
    return width;
}

bool codec_state_is_flat(const Codec *codec, int32_t joint) {
    return codec->state[joint].flat;
}

bool codec_action_is_flat(const Codec *codec, int32_t joint) {
    const Modality *action = &codec->config->action;
    for (int32_t step = 0; step < action->steps; step++)
        if (!codec->action[step * action->width + joint].flat) return false;
    return true;
}

static double clip(double value) {
    return value < -1 ? -1 : value > 1 ? 1 : value;
}

static double normalize(double value, Scale scale, const Group *group) {
    if (scale.flat) return group->mean_std ? value : 0;
    return (value - scale.center) / scale.radius;
}

static double denormalize(double value, Scale scale, const Group *group) {
    if (!group->mean_std) return scale.center + clip(value) * scale.radius;
    return scale.flat ? value : scale.center + value * scale.radius;
}

void codec_encode_state(float *out, const Codec *codec, const float *state) {
    const Modality *modality = &codec->config->state;
    for (const Group *g = modality->groups; g < modality->groups + modality->count; g++) {
        const float *raw = state + g->offset;
        if (g->sin_cos && codec->settings.sin_cos) {
            for (int32_t i = 0; i < g->width; i++) *out++ = sinf(raw[i]);
            for (int32_t i = 0; i < g->width; i++) *out++ = cosf(raw[i]);
            continue;
        }
        for (int32_t i = 0; i < g->width; i++) {
            double value = normalize(raw[i], codec->state[g->offset + i], g);
            *out++ = (float)(codec->settings.clip && !g->mean_std ? clip(value) : value);
        }
    }
}

void codec_encode_action(float *out, const Codec *codec, int32_t step, const float *action,
                         const float *state) {
    const Modality *modality = &codec->config->action;
    const Scale *scales = codec->action + step * modality->width;
    double values[CODEC_MAX_JOINTS];
    for (const Group *g = modality->groups; g < modality->groups + modality->count; g++) {
        for (int32_t i = 0; i < g->width; i++) values[i] = action[g->offset + i];
        if (g->relative) pose_to_relative(values, state + g->state->offset, g->format, g->width);
        for (int32_t i = 0; i < g->width; i++) {
            double value = normalize(values[i], scales[g->offset + i], g);
            out[g->offset + i] = (float)(codec->settings.clip ? clip(value) : value);
        }
    }
}

void codec_decode_action(float *out, const Codec *codec, int32_t step, const float *normalized,
                         const float *state) {
    const Modality *modality = &codec->config->action;
    const Scale *scales = codec->action + step * modality->width;
    double values[CODEC_MAX_JOINTS];
    for (const Group *g = modality->groups; g < modality->groups + modality->count; g++) {
        for (int32_t i = 0; i < g->width; i++)
            values[i] = denormalize(normalized[g->offset + i], scales[g->offset + i], g);
        if (g->relative) pose_to_absolute(values, state + g->state->offset, g->format, g->width);
        for (int32_t i = 0; i < g->width; i++) out[g->offset + i] = (float)values[i];
    }
}
