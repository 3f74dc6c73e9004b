/* The encodings of levels and values within a page. Each function is false if the bytes are
 * damaged or run out. */
#pragma once

#include "data/parquet/schema.h"

#define PARQUET_MAX_PAGE_BYTES ((size_t)INT32_MAX)

/* Numbered as in the format. */
enum {
    ENCODING_PLAIN,
    ENCODING_OLD_DICTIONARY = 2,
    ENCODING_RLE,
    ENCODING_DELTA = 5,
    ENCODING_DELTA_LENGTH,
    ENCODING_DELTA_PREFIX,
    ENCODING_DICTIONARY,
    ENCODING_SPLIT
};

/* A decoded value. Bytes point into the page, the dictionary's page, or Cells.rebuilt. */
typedef union {
    int64_t integer;
    double real;
    Span bytes;
} Cell;

typedef struct {
    Cell *items;
    size_t count, capacity;
    VECTOR(uint8_t) rebuilt; /* bytes that the page does not hold in one piece */
} Cells;

void cells_free(Cells *cells);

/* None may exceed `max_level`, which is at least 1. */
bool decode_levels(uint8_t *out, size_t count, int max_level, Span in);

bool encoding_is_known(int64_t encoding);
bool decode_values(Cells *out, size_t count, const Leaf *leaf, int64_t encoding, Span bytes,
                   const Cells *dictionary);
