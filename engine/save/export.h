/* Writes a model folder in the base model's layout, which transformers 4 and 5 load as it is. */
#pragma once

#include "engine/save/base_model.h"
#include "engine/save/manifest.h"
#include "engine/step/store.h"

#define EXPORT_SHARD_BYTES (5 * GIB)

typedef struct {
    const BaseModel *base;
    const Store *store;
    DType dtype;
    bool learned_chats; /* then the template's turn ends become stop ids */
    size_t shard_bytes;
} Export;

/* Fails rather than save a weight that is not finite. */
bool export_model(Save *save, const Export *export, Error *err);

/* Rounds the store's weights as an export does, so that they can be evaluated as saved. */
void export_round_in_place(Store *store, DType dtype);
