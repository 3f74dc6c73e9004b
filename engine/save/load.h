/* Fills the store with the weights that a run starts from. */
#pragma once

#include "engine/save/base_model.h"
#include "engine/step/store.h"

/* `markers` may be NULL. Those that the base model never trained, and any that its files have no
 * row for, start near the mean token. A base with no weights gets random ones. */
bool load_base_weights(Store *store, const BaseModel *base, const TokenIds *markers, uint64_t seed,
                       Error *err);
