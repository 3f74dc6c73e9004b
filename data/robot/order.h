/* The endless order of training, as a pure function of the seed and the position.
 *
 * Video is cheap to decode only in runs, so an epoch shuffles clips of consecutive samples, and
 * then deals each ORDER_LANES clips out as one window: position q of a window takes a random sample
 * of clip q mod ORDER_LANES. So a batch holds no clip twice, and when batches are a power of two a
 * clip's samples fall to the same rank. */
#pragma once

#include "base/common.h"

enum { ORDER_LANES = 128, ORDER_MAX_CLIP = 32 };

/* A data set: the samples from `first` on, of which an epoch takes `share`. */
typedef struct {
    int64_t first, count, share;
} OrderPart;

typedef struct {
    uint64_t seed;
    bool shuffle;
    int64_t clip;  /* samples in one */
    int64_t count; /* of all the parts' samples, and of their shares */
    OrderPart *parts;
    int part_count;
} Order;

typedef struct {
    int64_t sample;
    int64_t clip; /* the same for the positions that are best decoded together */
} OrderPlace;

/* Sets the parts' shares. With no weights an epoch has every sample once. */
void order_set_shares(Order *order, const double *weights);
OrderPlace order_at(const Order *order, int64_t position);
