/* A decoder's block, as a unit. */
#pragma once

#include "models/decoder/decoder_config.h"
#include "models/model.h"

/* Its tensors are named ROOT.layers.LAYER. The result is as model_add_unit's. */
Unit *decoder_add_block(Model *model, const DecoderConfig *config, const char *root, int layer,
                        Training training);
