/* Holds a run to what transformers made of the same model and rows: see
 * tests/reference/make_model_fixtures.py. */
#pragma once

#include "tests/engine/results.h"

#define TEN_STEPS MODELS "/ten_steps.json"
/* The step whose gradients are stored: the first eight rows. */
#define REFERENCE_STEP GRADIENT_FLAGS " --global_batch_size 8"

double expected_number(const char *model, const char *key);
NamedTensors expected_tensors(const char *model, const char *prefix);

/* `run` took that step. */
void assert_reference_gradients(const char *run, const char *model);
/* `run` trained with TEN_STEPS, and saved `trained`. */
void assert_follows_trainer(const char *run, const char *model, NamedTensors trained);
