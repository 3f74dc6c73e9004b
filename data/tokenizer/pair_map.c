/* Open addressing with linear probing, at most half full. */
#include "data/tokenizer/pair_map.h"

#include "base/alloc.h"
#include "base/random.h"

static uint64_t pack(Pair key) {
    return ((uint64_t)key.first << 32 | (uint32_t)key.second) + 1;
}

static PairSlot *slot_for(const PairMap *map, uint64_t key) {
    for (size_t i = random_mix64(key);; i++) {
        PairSlot *slot = &map->slots[i & (map->capacity - 1)];
        if (slot->key == key || !slot->key) return slot;
    }
}

static void grow(PairMap *map) {
    PairMap old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 64;
    map->slots = NEW_ARRAY(PairSlot, map->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key) *slot_for(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

void pair_map_set(PairMap *map, Pair key, Pair value) {
    if (2 * map->count >= map->capacity) grow(map);
    PairSlot *slot = slot_for(map, pack(key));
    map->count += !slot->key;
    *slot = (PairSlot){pack(key), value};
}

const Pair *pair_map_get(const PairMap *map, Pair key) {
    if (!map->count) return NULL;
    const PairSlot *slot = slot_for(map, pack(key));
    return slot->key ? &slot->value : NULL;
}

bool pair_map_key_at(const PairMap *map, size_t slot, Pair *key) {
    uint64_t packed = map->slots[slot].key;
    *key = (Pair){(int32_t)((packed - 1) >> 32), (int32_t)(uint32_t)(packed - 1)};
    return packed != 0;
}

void pair_map_free(PairMap *map) {
    free(map->slots);
    *map = (PairMap){0};
}
