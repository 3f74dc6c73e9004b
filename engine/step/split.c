#include "engine/step/split.h"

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

static int by_bin(const void *a, const void *b) {
    const Item *left = a, *right = b;
    if (left->bin != right->bin) return left->bin < right->bin ? -1 : 1;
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

void split_step(Share *share, const Sequences *step, int rank, int ranks, int64_t capacity) {
    Item *items = NEW_ARRAY(Item, step->count);
    for (size_t i = 0; i < step->count; i++) items[i] = (Item){i, step->items[i].length, 0};
    qsort(items, step->count, sizeof *items, longest_first);
    assert(!step->count || items[0].length <= capacity);
    deal(items, step->count, ranks);

    size_t mine = 0;
    int64_t tokens = 0;
    for (size_t i = 0; i < step->count; i++) {
        if (items[i].bin != rank) continue;
        tokens += items[i].length;
        items[mine++] = items[i];
    }
    int64_t batches = max_i64(ceil_div(tokens, capacity), 1);
    while (deal(items, mine, batches) > capacity) batches += 1 + batches / 16;
    qsort(items, mine, sizeof *items, by_bin);

    share->sequences.count = share->ends.count = 0;
    for (size_t i = 0; i < mine; i++) {
        if (i > 0 && items[i].bin != items[i - 1].bin) vector_push(&share->ends, i);
        vector_push(&share->sequences, step->items[items[i].index]);
    }
    vector_push(&share->ends, mine);
    free(items);
}

void share_free(Share *share) {
    free(share->sequences.items);
    free(share->ends.items);
}
