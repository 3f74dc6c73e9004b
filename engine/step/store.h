/* Where each unit's weights, gradients and moments live, and the update that joins them. */
#pragma once

#include "engine/step/layout.h"
#include "models/model.h"

typedef struct {
    Device *dev;
    const Model *model;
    AdamTensors *units; /* flat; without training, only the weights */
    AdamState *adam;    /* on the device */
} Store;

typedef enum { PLANE_WEIGHT, PLANE_M, PLANE_V, PLANE_GRAD } Plane;

/* Everything starts as zeros. */
void store_init(Store *store, const Model *model, Device *dev, const Layout *layout, Arena *pools);
void store_release(Store *store);

Weights store_weights(const Store *store, size_t unit);
/* Clips by the global norm and applies AdamW, or skips if the norm is not finite. */
void store_update(Store *store, const AdamSettings *settings);

/* A run of one tensor's values. Moving a tensor piece by piece keeps host memory small. */
typedef struct {
    ParamRef at;
    int64_t first, count;
} Piece;

enum { PIECE_MAX = 1 << 20 };

/* `for (Piece p = {.at = tensor}; piece_next(&p);)` */
bool piece_next(Piece *piece);

/* Host values of any float dtype. For PLANE_WEIGHT they are the master weight. */
void store_put(Store *store, Plane plane, Piece piece, const void *values, DType dtype);
void store_get(const Store *store, Plane plane, Piece piece, void *values, DType dtype);

int64_t store_updates(const Store *store);
void store_set_updates(Store *store, int64_t updates);
