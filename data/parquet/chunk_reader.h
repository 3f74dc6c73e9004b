/* Finds rows among the pages of one column of one row group.
 *
 * Pages are listed as they are first passed. A flat column's headers say how many rows each has. A
 * list column's pages must be decoded to count them, and a row may go on into the next page. */
#pragma once

#include "data/parquet/builder.h"
#include "data/parquet/page.h"

/* Start from {0}. */
typedef struct {
    PageSource source;
    int64_t rows;
    VECTOR(PageHeader) listed;
    VECTOR(int64_t) row_ends; /* the rows that have started by the end of each listed page */
    int64_t next_offset, entries_left; /* after the listed pages */
    Page dictionary, page;
    int64_t page_start; /* of the body that `page` holds; 0 for none */
} ChunkReader;

void chunk_reader_start(ChunkReader *reader, PageSource source, int64_t rows);
/* Adds rows from `first` up to `end`, counted within the group. After an error, start again. */
bool chunk_reader_read(ChunkReader *reader, int64_t first, int64_t end, Builder *out, Error *err);
void chunk_reader_free(ChunkReader *reader);
