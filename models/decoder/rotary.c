/* Frequencies and angles are rounded to fp32 where transformers rounds them. Far into a sequence
 * that rounding is visible, and the weights were trained with it. */
#include "models/decoder/rotary.h"

#include <math.h>
#include <string.h>

typedef struct {
    const Json *scaling;
    double theta, factor, original_length;
} RotarySettings;

static bool scale_llama3(Rotary *rotary, const RotarySettings *s, Error *err) {
    double low = json_get_number(s->scaling, "low_freq_factor", 0);
    double high = json_get_number(s->scaling, "high_freq_factor", 0);
    if (!(low > 0 && high > low))
        return refuse(err, "llama3 rope scaling needs 0 < low_freq_factor < high_freq_factor");
    for (int i = 0; i < rotary->pairs; i++) {
        float frequency = rotary->frequencies[i];
        float turns = (float)s->original_length / ((float)(2 * M_PI) / frequency);
        float kept = fminf(fmaxf((turns - (float)low) / (float)(high - low), 0), 1);
        rotary->frequencies[i] = (1 - kept) * frequency / (float)s->factor + kept * frequency;
    }
    return true;
}

static double yarn_amplitude(double factor, double strength) {
    return factor <= 1 ? 1 : 0.1 * strength * log(factor) + 1;
}

/* The pair that makes this many turns over the original context. */
static double yarn_pair(const Rotary *rotary, const RotarySettings *s, double turns) {
    return rotary->pairs * log(s->original_length / (turns * 2 * M_PI)) / log(s->theta);
}

static void scale_yarn(Rotary *rotary, const RotarySettings *s) {
    double first = yarn_pair(rotary, s, json_get_number(s->scaling, "beta_fast", 32));
    double last = yarn_pair(rotary, s, json_get_number(s->scaling, "beta_slow", 1));
    bool whole_pairs = json_get_bool(s->scaling, "truncate", true);
    first = fmax(whole_pairs ? floor(first) : first, 0);
    last = fmin(whole_pairs ? ceil(last) : last, 2 * rotary->pairs - 1);
    for (int i = 0; i < rotary->pairs; i++) {
        double slowed = fmin(fmax((i - first) / (last == first ? 0.001 : last - first), 0), 1);
        rotary->frequencies[i] *= (float)(1 - slowed + slowed / s->factor);
    }

    double own = json_get_number(s->scaling, "mscale", 0);
    double shared = json_get_number(s->scaling, "mscale_all_dim", 0);
    double amplitude = own != 0 && shared != 0
                           ? yarn_amplitude(s->factor, own) / yarn_amplitude(s->factor, shared)
                           : yarn_amplitude(s->factor, 1);
    rotary->amplitude = (float)json_get_number(s->scaling, "attention_factor", amplitude);
}

static bool scale(Rotary *rotary, const char *type, const RotarySettings *s, Error *err) {
    bool known = !strcmp(type, "linear") || !strcmp(type, "llama3") || !strcmp(type, "yarn");
    if (!known)
        return refuse(err, "rope type \"%s\" is not one of default, linear, llama3 and yarn", type);
    if (!(s->factor > 0 && s->original_length > 0))
        return refuse(err, "%s rope scaling needs a positive factor and context length", type);
    if (!strcmp(type, "llama3")) return scale_llama3(rotary, s, err);
    if (!strcmp(type, "yarn"))
        scale_yarn(rotary, s);
    else
        for (int i = 0; i < rotary->pairs; i++) rotary->frequencies[i] /= (float)s->factor;
    return true;
}

bool rotary_from_config(Rotary *rotary, Json *config, int head_dim, int64_t context_length,
                        Error *err) {
    Json *old_form = json_get(config, "rope_scaling");
    Json *scaling = old_form ? old_form : json_get(config, "rope_parameters");
    RotarySettings s = {
        .scaling = scaling,
        .theta = json_get_number(scaling, "rope_theta", json_get_number(config, "rope_theta", 1e4)),
        .factor = json_get_number(scaling, "factor", 0),
        .original_length =
            json_get_number(scaling, "original_max_position_embeddings", (double)context_length),
    };
    if (!(s.theta > 1)) return refuse(err, "rope_theta is %g; it must be above 1", s.theta);
    if (json_get_number(config, "partial_rotary_factor", 1) != 1 ||
        json_get_number(scaling, "partial_rotary_factor", 1) != 1)
        return refuse(err, "a partial_rotary_factor other than 1 is not supported");

    *rotary = (Rotary){.pairs = head_dim / 2, .amplitude = 1};
    for (int i = 0; i < rotary->pairs; i++)
        rotary->frequencies[i] = 1 / powf((float)s.theta, (float)(2 * i) / (float)head_dim);
    const char *type =
        json_get_string(scaling, "rope_type", json_get_string(scaling, "type", "default"));
    bool scaled = strcmp(type, "default") != 0;
    if (scaled && !scale(rotary, type, &s, err)) return false;

    if (json_get_number(config, "rope_theta", 0) != s.theta)
        json_set_number(config, "rope_theta", s.theta);
    if (scaled && !old_form) {
        old_form = json_copy(scaling);
        json_object_object_del(old_form, "rope_theta");
        json_set(config, "rope_scaling", old_form);
    }
    return true;
}

void rotary_fill(const Rotary *rotary, float *table, int64_t positions) {
    for (int64_t position = 0; position < positions; position++) {
        float *cosines = table + position * 2 * rotary->pairs, *sines = cosines + rotary->pairs;
        for (int i = 0; i < rotary->pairs; i++) {
            float angle = (float)position * rotary->frequencies[i];
            cosines[i] = cosf(angle) * rotary->amplitude;
            sines[i] = sinf(angle) * rotary->amplitude;
        }
    }
}
