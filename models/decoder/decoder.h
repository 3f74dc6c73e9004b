/* One decoder for Llama 2 to 3.2, SmolLM2, Mistral, Qwen2, Qwen2.5 and Qwen3. */
#pragma once

#include "models/model.h"

#define DECODER_EMBEDDING "model.embed_tokens"
#define DECODER_HEAD "lm_head"

/* `json` is config.json, which is copied. The adaptation must outlive the model. */
Model *decoder_create(Json *json, const Adaptation *adaptation, Error *err);
