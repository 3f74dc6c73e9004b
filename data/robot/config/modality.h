/* A modality config: which cameras, joints and text make a sample, and at which time steps. */
#pragma once

#include "base/alloc.h"
#include "base/json.h"
#include "data/robot/pose.h"

enum { MODALITY_MAX_KEYS = 256, MODALITY_MAX_STEPS = 1024, MODALITY_MAX_DELTA = 1000000 };

/* A camera, a text, or joints that are treated alike. */
typedef struct Group {
    const char *key;
    bool sin_cos, mean_std;
    bool relative, delta;
    PoseFormat format;
    const struct Group *state; /* of an action: the state that it goes with, if there is one */
    int32_t offset, width;     /* among its modality's joints, after modality_place */
} Group;

typedef struct {
    int32_t *deltas, steps;
    Group *groups;
    int32_t count;
    int32_t width; /* of all its groups */
} Modality;

typedef struct {
    Modality video, state, action, language;
    Json *json; /* as the policy server reads it; it owns the keys */
} ModalityConfig;

/* Each fills a config that starts as {0} and is freed whatever the result. */
bool modality_config_parse(ModalityConfig *config, Json *json, Error *err);
bool modality_config_read(ModalityConfig *config, const char *path, const char *tag, Error *err);
void modality_config_free(ModalityConfig *config);

/* Lays the groups side by side once their widths are set, and refuses widths that disagree. */
bool modality_place(ModalityConfig *config, Error *err);

/* The row that a sample reads at a time step. Before an episode's start it is the first. */
static inline int64_t modality_row(const Modality *modality, int64_t frame, int32_t step) {
    return max_i64(frame + modality->deltas[step], 0);
}

/* How many samples an episode has: none reads past its end. */
int64_t modality_samples(const ModalityConfig *config, int64_t length);

/* For building a config: a modality with the deltas 0 to steps - 1, and an action's entry. */
Json *modality_json(int32_t steps, Json *keys /* taken */);
Json *modality_action_json(bool relative, const char *state_key);
