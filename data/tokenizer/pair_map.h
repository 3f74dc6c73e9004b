/* A hash table from two numbers to two numbers: BPE's merges, and the edges of a trie. */
#pragma once

#include "base/common.h"

typedef struct {
    int32_t first, second;
} Pair;

typedef struct {
    uint64_t key; /* 0 when the slot is free */
    Pair value;
} PairSlot;

/* Start from {0}. The numbers of a key are not negative. */
typedef struct {
    PairSlot *slots;
    size_t count, capacity;
} PairMap;

void pair_map_set(PairMap *map, Pair key, Pair value);
const Pair *pair_map_get(const PairMap *map, Pair key); /* NULL if absent */
/* For visiting every key: false if `slot`, which is below the capacity, is free. */
bool pair_map_key_at(const PairMap *map, size_t slot, Pair *key);
void pair_map_free(PairMap *map);
