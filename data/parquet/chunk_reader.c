#include "data/parquet/chunk_reader.h"

#include "base/sorted.h"

void chunk_reader_start(ChunkReader *reader, PageSource source, int64_t rows) {
    reader->source = source;
    reader->rows = rows;
    reader->listed.count = reader->row_ends.count = 0;
    reader->next_offset = source.chunk->start;
    reader->entries_left = source.chunk->entries;
    reader->dictionary.cells.count = 0;
    reader->page_start = 0;
}

static bool load_page(ChunkReader *reader, const PageHeader *header, Error *err) {
    if (reader->page_start == header->start) return true;
    reader->page_start = header->start;
    return page_read(&reader->page, &reader->source, header, &reader->dictionary.cells, err);
}

static int64_t rows_before(const ChunkReader *reader, size_t page) {
    return page ? reader->row_ends.items[page - 1] : 0;
}

static bool refuse_miscounted(Error *err) {
    return refuse(err,
                  "its pages do not hold the rows that the footer counts: fetch the file again");
}

static bool read_next_data_header(ChunkReader *reader, PageHeader *header, Error *err) {
    do {
        bool is_first = reader->next_offset == reader->source.chunk->start;
        if (!page_read_header(header, &reader->source, reader->next_offset, err)) return false;
        reader->next_offset = header->start + header->stored_bytes;
        if (header->type == PAGE_DICTIONARY && is_first &&
            !page_read(&reader->dictionary, &reader->source, header, NULL, err))
            return false;
    } while (header->type != PAGE_DATA && header->type != PAGE_DATA_V2);
    return true;
}

static bool list_next_page(ChunkReader *reader, Error *err) {
    PageHeader header;
    if (reader->entries_left == 0) return refuse_miscounted(err);
    if (!read_next_data_header(reader, &header, err)) return false;
    bool is_flat = reader->source.leaf->column.depth == 0;
    if (!is_flat && !load_page(reader, &header, err)) return false;
    int64_t end = rows_before(reader, reader->listed.count) +
                  (is_flat ? header.entries : (int64_t)reader->page.row_starts.count);
    reader->entries_left -= header.entries;
    if (reader->entries_left < 0 || end > reader->rows ||
        (reader->entries_left == 0 && end < reader->rows))
        return refuse_miscounted(err);
    vector_push(&reader->listed, header);
    vector_push(&reader->row_ends, end);
    return true;
}

static bool add_entries(Builder *out, const Page *page, PagePlace from, size_t end, Error *err) {
    const Cell *cell = page->cells.items + from.cell;
    for (size_t entry = from.entry; entry < end; entry++) {
        int definition = page->definitions.items[entry];
        if (!builder_add(out, page->repetitions.items[entry], definition,
                         definition == out->leaf->value_level ? cell++ : NULL, err))
            return false;
    }
    return true;
}

bool chunk_reader_read(ChunkReader *reader, int64_t first, int64_t end, Builder *out, Error *err) {
    while (rows_before(reader, reader->listed.count) <= first)
        if (!list_next_page(reader, err)) return false;

    const Page *page = &reader->page;
    size_t first_page = sorted_first_above(reader->row_ends.items, reader->row_ends.count, first);
    for (size_t index = first_page;; index++) {
        if (index == reader->listed.count && !list_next_page(reader, err)) return false;
        if (!load_page(reader, &reader->listed.items[index], err)) return false;

        int64_t page_first = rows_before(reader, index), page_end = rows_before(reader, index + 1);
        const PagePlace *starts = page->row_starts.items;
        PagePlace from = index == first_page ? starts[first - page_first] : (PagePlace){0};
        size_t end_entry = end < page_end ? starts[end - page_first].entry : page->entries;
        if (!add_entries(out, page, from, end_entry, err)) return false;

        bool is_last = index + 1 == reader->listed.count && reader->entries_left == 0;
        bool may_go_on = reader->source.leaf->column.depth > 0 && !is_last;
        if (end < page_end || (end == page_end && !may_go_on)) return true;
    }
}

void chunk_reader_free(ChunkReader *reader) {
    free(reader->listed.items);
    free(reader->row_ends.items);
    page_free(&reader->dictionary);
    page_free(&reader->page);
}
