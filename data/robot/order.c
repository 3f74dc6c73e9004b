#include "data/robot/order.h"

#include <math.h>

#include "base/random.h"

/* The streams of the seed's shuffling key, and those of an epoch's or a pass's key. */
enum { EPOCHS, FIRST_PART };
enum { CLIPS, ROTATION, WITHIN_CLIP, LAST_WINDOW };

void order_set_shares(Order *order, const double *weights) {
    double total = 0, sum = 0;
    for (int i = 0; weights && i < order->part_count; i++) total += weights[i];
    int64_t given = 0;
    for (int i = 0; i < order->part_count; i++) {
        OrderPart *part = &order->parts[i];
        if (weights) sum += weights[i];
        part->share = weights ? llround(sum / total * (double)order->count) - given : part->count;
        given += part->share;
    }
}

static uint64_t key_of(const Order *order, int stream, int64_t round) {
    uint64_t key = random_at(random_at(order->seed, RANDOM_SHUFFLE), (uint64_t)stream);
    return random_at(key, (uint64_t)round);
}

/* Permutes the whole clips of `count` items, and leaves what is over at the end. */
static int64_t shuffle_clips(uint64_t key, int64_t count, int64_t clip, int64_t index) {
    int64_t clips = count / clip;
    if (index >= clips * clip) return index;
    return random_permute(random_at(key, CLIPS), clips, index / clip) * clip + index % clip;
}

/* From a position in an epoch to its place in a row of clips. */
static int64_t undeal(const Order *order, uint64_t key, int64_t position) {
    int64_t window = ORDER_LANES * order->clip, within = position % window,
            start = position - within;
    if (start + window > order->count)
        return start + random_permute(random_at(key, LAST_WINDOW), order->count - start, within);
    int64_t clip_start = start + within % ORDER_LANES * order->clip;
    uint64_t clip_key = random_at(random_at(key, WITHIN_CLIP), (uint64_t)clip_start);
    return clip_start + random_permute(clip_key, order->clip, within / ORDER_LANES);
}

/* A part gives its samples pass after pass, so that none comes twice before all have come once,
 * whatever its share. Each pass cuts its clips at other places. */
static int64_t part_sample(const Order *order, int index, int64_t n) {
    const OrderPart *part = &order->parts[index];
    if (!order->shuffle) return part->first + n % part->count;
    uint64_t key = key_of(order, FIRST_PART + index, n / part->count);
    int64_t rotation = (int64_t)(random_at(key, ROTATION) % (uint64_t)part->count);
    int64_t sample = shuffle_clips(key, part->count, order->clip, n % part->count);
    return part->first + (sample + rotation) % part->count;
}

OrderPlace order_at(const Order *order, int64_t position) {
    int64_t epoch = position / order->count, slot = position % order->count;
    uint64_t key = key_of(order, EPOCHS, epoch);
    if (order->shuffle)
        slot = shuffle_clips(key, order->count, order->clip, undeal(order, key, slot));
    int64_t clip = epoch * ceil_div(order->count, order->clip) + slot / order->clip;
    int index = 0;
    while (slot >= order->parts[index].share) slot -= order->parts[index++].share;
    return (OrderPlace){part_sample(order, index, epoch * order->parts[index].share + slot), clip};
}
