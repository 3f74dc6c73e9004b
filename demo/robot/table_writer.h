/* The least that makes a Parquet file: one row group, a plain page for each column, no nulls. */
#pragma once

#include "base/error.h"

typedef struct {
    const char *name;
    int width;          /* of a row's list of floats; 0 for one int64 a row */
    const void *values; /* row after row */
} TableColumn;

bool table_write(const char *path, const TableColumn *columns, int count, int64_t rows, Error *err);
