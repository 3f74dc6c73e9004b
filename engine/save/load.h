/* Fills a new store with the weights that a run starts from. Each rank reads only what it owns. */
#pragma once

#include "engine/save/start_values.h"
#include "engine/step/access.h"

/* A resumed run takes the trained weights from its checkpoint instead. */
bool load_weights(Store *store, const BaseModel *base, bool frozen_only, ThreadPool *pool,
                  Error *err);
