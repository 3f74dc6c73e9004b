/* What GR00T's files share. Its units, in order, with the rows that they pass on:
 *
 *   vision.c    patch embedding, layers   patches
 *               projector                 image tokens
 *   language.c  prompt, Qwen3's layers    tokens
 *               context                   none: it makes SHARED_TEXT and SHARED_IMAGES
 *   encoders.c  time                      none: it makes SHARED_TIME
 *               state and action          B R
 *   dit.c       blocks, head              B R */
#pragma once

#include "models/gr00t/gr00t_config.h"

#define VISION_ROOT "backbone.model.vision_model.vision_model"
#define LANGUAGE_ROOT "backbone.model.language_model"
#define HEAD_ROOT "action_head"
#define DIT_ROOT HEAD_ROOT ".model"

enum {
    ROWS_PATCHES = ROWS_TOKENS + 1,
    ROWS_IMAGE_TOKENS,
    ROWS_TEXT_TOKENS,
    ROWS_DIT,
    ROWS_EXAMPLES
};

/* The context's rows of each kind, and silu(temb), through which alone the time is read. */
enum { SHARED_TEXT, SHARED_IMAGES, SHARED_TIME };

typedef struct {
    Model model;
    Gr00tConfig config;
    Gr00tSetup setup;
} Gr00t;

static inline Training training_if(bool tuned, Training how) {
    return tuned ? how : TRAIN_NEVER;
}

void gr00t_add_vision(Gr00t *g);
void gr00t_add_language(Gr00t *g);
void gr00t_add_encoders(Gr00t *g);
void gr00t_add_dit(Gr00t *g);
