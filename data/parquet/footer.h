/* The end of a Parquet file: its schema, and where each column of each row group lies. */
#pragma once

#include "data/parquet/schema.h"

/* One column of one row group. */
typedef struct {
    int64_t start, end; /* in the file */
    int64_t entries;
    int64_t codec;
} Chunk;

typedef struct {
    Leaves leaves;
    int64_t rows;
    VECTOR(int64_t) group_ends; /* the row after each group's last */
    VECTOR(Chunk) chunks;       /* by group, then leaf */
    Strings keys, values;
} Footer;

/* Start from {0}, and free it whatever the result. */
bool footer_read(Footer *footer, const char *path, int fd, int64_t size, Error *err);
void footer_free(Footer *footer);
