#include "tests/cudasim/cudart/repeats.h"

enum { WIDEST_ACCESS = 16 };

typedef struct {
    Launch launch;
    double ns;
} Known;

static VECTOR(Known) known;

/* Of a pointer only the alignment is kept, since kernels choose their path by it. */
static uint8_t *without_addresses(const Launch *launch) {
    const size_t bytes = launch->program->parameter_bytes;
    uint64_t *words = memcpy(xmalloc(bytes), launch->parameters, bytes);
    for (size_t i = 0; i < bytes / sizeof *words; i++)
        if (memory_find(words[i])) words[i] |= ~(uint64_t)(WIDEST_ACCESS - 1);
    return (uint8_t *)words;
}

static bool is_same(const Launch *a, const Launch *b) {
    return a->program == b->program && a->dynamic_shared_bytes == b->dynamic_shared_bytes &&
           memcmp(&a->grid, &b->grid, sizeof a->grid) == 0 &&
           memcmp(&a->block, &b->block, sizeof a->block) == 0 &&
           memcmp(a->parameters, b->parameters, a->program->parameter_bytes) == 0;
}

double *repeats_time_of(const Launch *launch) {
    Launch key = *launch;
    key.parameters = without_addresses(launch);
    for (size_t i = 0; i < known.count; i++) {
        if (!is_same(&known.items[i].launch, &key)) continue;
        free(key.parameters);
        return &known.items[i].ns;
    }
    vector_push(&known, (Known){key, 0});
    return &known.items[known.count - 1].ns;
}
