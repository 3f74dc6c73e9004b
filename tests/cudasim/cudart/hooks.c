#include "tests/cudasim/hooks.h"

#include "tests/cudasim/cudart/runtime.h"

void cudasim_mark(void *start, size_t bytes, bool usable) {
    LOCKED;
    memory_mark(start, bytes, usable);
}

bool cudasim_played_rank(int *rank, int *size, int *local_size) {
    LOCKED;
    if (!machine_is_full_size()) return false;
    *rank = machine_played_rank().rank;
    *size = machine_played_rank().size;
    *local_size = (int)min_i64(*size, machine_visible_gpus());
    return true;
}

bool cudasim_host_range(const void *start, size_t bytes, bool writes) {
    LOCKED;
    if (bytes) memory_check_host_use(start, bytes, writes ? ACCESS_WRITE : ACCESS_READ);
    return machine_is_full_size();
}
