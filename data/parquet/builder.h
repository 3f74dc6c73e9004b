/* Rebuilds lists and nulls from a leaf's entries, given in order from the start of a row. */
#pragma once

#include "data/parquet/encodings.h"

typedef struct {
    VECTOR(int64_t) offsets;
    VECTOR(bool) nulls;
} BuilderLevel;

/* Start from {.leaf = leaf}. */
typedef struct {
    const Leaf *leaf;
    BuilderLevel levels[PARQUET_MAX_DEPTH + 1]; /* the lists, then the values and their bytes */
    int open_lists;                             /* that the next entry may continue */
    int64_t null_count;
    VECTOR(int64_t) integers;
    VECTOR(double) floats;
    VECTOR(char) bytes;
} Builder;

/* The cell is NULL unless the entry has a value. Errors name no place. */
bool builder_add(Builder *builder, int repetition, int definition, const Cell *cell, Error *err);
ParquetValues builder_finish(Builder *builder); /* which takes its storage */
