/* One page of a column: its header, and its entries decoded. Errors name no place. */
#pragma once

#include "data/parquet/encodings.h"
#include "data/parquet/footer.h"

enum { PARQUET_MAX_PAGE_ENTRIES = 1 << 26 };

/* Numbered as in the format. */
enum { PAGE_DATA, PAGE_INDEX, PAGE_DICTIONARY, PAGE_DATA_V2 };

/* Where pages come from. */
typedef struct {
    int fd;
    const Leaf *leaf;
    const Chunk *chunk;
} PageSource;

typedef struct {
    int64_t type, entries, encoding;
    int64_t start, stored_bytes, expanded_bytes; /* of the body */
    bool has_checksum;
    uint32_t checksum;
    int64_t repetition_encoding, definition_encoding; /* version 1 */
    int64_t repetition_bytes, definition_bytes;       /* version 2 */
    bool is_raw;                                      /* version 2 may skip the chunk's codec */
} PageHeader;

typedef struct {
    uint32_t entry, cell;
} PagePlace;

/* Start from {0}. It keeps its storage from one page to the next. */
typedef struct {
    size_t entries;
    VECTOR(uint8_t) repetitions, definitions; /* of each entry */
    Cells cells;                              /* of each value that is not null */
    VECTOR(PagePlace) row_starts;
    VECTOR(uint8_t) body;
} Page;

bool page_read_header(PageHeader *header, const PageSource *source, int64_t offset, Error *err);
/* A dictionary page fills only the cells. */
bool page_read(Page *page, const PageSource *source, const PageHeader *header,
               const Cells *dictionary, Error *err);
void page_free(Page *page);
