#include "engine/step/split.h"

#include <string.h>

typedef struct {
    size_t index; /* in the step */
    int32_t length;
    int64_t bin;
} Item;

static int longest_first(const void *a, const void *b) {
    const Item *left = a, *right = b;
    if (left->length != right->length) return left->length > right->length ? -1 : 1;
    return left->index < right->index ? -1 : 1;
}

static int last_bin_first(const void *a, const void *b) {
    const Item *left = a, *right = b;
    if (left->bin != right->bin) return left->bin > right->bin ? -1 : 1;
    return left->index < right->index ? -1 : 1;
}

/* Puts each item, longest first, in the emptiest bin. Returns the fullest bin's tokens. */
static int64_t deal(Item *items, size_t count, int64_t bins) {
    int64_t *loads = NEW_ARRAY(int64_t, bins), fullest = 0;
    for (Item *item = items; item < items + count; item++) {
        item->bin = 0;
        for (int64_t bin = 1; bin < bins; bin++)
            if (loads[bin] < loads[item->bin]) item->bin = bin;
        loads[item->bin] += item->length;
        fullest = max_i64(fullest, loads[item->bin]);
    }
    free(loads);
    return fullest;
}

/* The items of each rank stay longest first. */
static void sort_by_rank(Item *items, size_t count, size_t *starts, int ranks) {
    Item *dealt = NEW_ARRAY(Item, count);
    memcpy(dealt, items, count * sizeof *items);
    for (int rank = 0; rank < ranks; rank++) {
        starts[rank + 1] = starts[rank];
        for (size_t i = 0; i < count; i++)
            if (dealt[i].bin == rank) items[starts[rank + 1]++] = dealt[i];
    }
    free(dealt);
}

static bool deal_every_rank(Item *items, const size_t *starts, int ranks, int64_t batches,
                            int64_t capacity) {
    for (int rank = 0; rank < ranks; rank++)
        if (deal(items + starts[rank], starts[rank + 1] - starts[rank], batches) > capacity)
            return false;
    return true;
}

void split_step(Share *share, const Sequences *step, int rank, int ranks, int64_t capacity) {
    Item *items = NEW_ARRAY(Item, step->count);
    size_t *starts = NEW_ARRAY(size_t, ranks + 1);
    for (size_t i = 0; i < step->count; i++)
        items[i] = (Item){i, (int32_t)max_i64(step->items[i].length, step->items[i].room), 0};
    qsort(items, step->count, sizeof *items, longest_first);
    assert(!step->count || items[0].length <= capacity);
    int64_t batches = max_i64(ceil_div(deal(items, step->count, ranks), capacity), 1);
    sort_by_rank(items, step->count, starts, ranks);
    while (!deal_every_rank(items, starts, ranks, batches, capacity)) batches += 1 + batches / 16;

    /* Any empty micro-batches come first, so that the last has work for the reduction to overlap.
     */
    Item *mine = items + starts[rank], *end = items + starts[rank + 1];
    qsort(mine, (size_t)(end - mine), sizeof *mine, last_bin_first);
    share->sequences.count = share->ends.count = 0;
    for (int64_t bin = batches - 1; bin >= 0; bin--) {
        for (; mine < end && mine->bin == bin; mine++)
            vector_push(&share->sequences, step->items[mine->index]);
        vector_push(&share->ends, share->sequences.count);
    }
    free(starts);
    free(items);
}

void share_free(Share *share) {
    free(share->sequences.items);
    free(share->ends.items);
}
