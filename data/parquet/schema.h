/* Turns a Parquet schema, a tree stored depth first, into its leaves.
 *
 * A leaf stores one entry for each value, null or empty list. Its definition level counts the
 * optional and repeated nodes above it that are present, and its repetition level counts the lists
 * that it continues: 0 starts a row. */
#pragma once

#include "base/alloc.h"
#include "data/parquet/parquet.h"
#include "data/parquet/thrift.h"

/* Numbered as in the format. */
typedef enum {
    STORED_BOOL,
    STORED_INT32,
    STORED_INT64,
    STORED_INT96,
    STORED_FLOAT,
    STORED_DOUBLE,
    STORED_BYTES,
    STORED_FIXED_BYTES,
    STORED_TYPES
} StoredType;

typedef struct {
    ParquetColumn column;
    const char *why_unsupported;
    StoredType stored;
    size_t width; /* bytes of a value; 0 for booleans and strings of any length */
    bool is_unsigned;
    int value_level;                   /* the definition level of a value that is not null */
    int item_level[PARQUET_MAX_DEPTH]; /* the least at which each list has an item */
} Leaf;

typedef VECTOR(Leaf) Leaves;

/* Reads the footer's list of nodes. Spoils the cursor if they are no tree, or past the limits. */
void schema_read(Leaves *leaves, Cursor *in, ThriftType type);
void schema_free(Leaves *leaves);
