#pragma once

#include "base/common.h"

/* In ascending numbers, the index of the first that is above `value`; `count` if none is. */
static inline size_t sorted_first_above(const int64_t *numbers, size_t count, int64_t value) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (numbers[middle] > value)
            count = middle;
        else
            low = middle + 1;
    }
    return low;
}
