#include "data/parquet/page.h"

#include <inttypes.h>
#include <zlib.h>

#include "base/files.h"
#include "data/parquet/codecs.h"

#define FIRST_HEADER_BYTES KIB
#define MAX_HEADER_BYTES (16 * MIB) /* a header may quote its page's least and greatest values */

static bool refuse_damaged(Error *err, const char *part, int64_t offset) {
    return refuse(err, "a page's %s near byte %" PRId64 " is damaged: fetch the file again", part,
                  offset);
}

/* ---- Headers ---- */

/* Version 1 data pages and dictionary pages share their first two fields. */
static void parse_v1_fields(PageHeader *header, Cursor *in, ThriftType type, bool has_levels) {
    for (ThriftField field = thrift_struct(in, type); thrift_next(in, &field);) {
        switch (has_levels || field.id <= 2 ? field.id : 0) {
        case 1: header->entries = thrift_size(in, field.type); break;
        case 2: header->encoding = thrift_size(in, field.type); break;
        case 3: header->definition_encoding = thrift_size(in, field.type); break;
        case 4: header->repetition_encoding = thrift_size(in, field.type); break;
        default: thrift_skip(in, field.type);
        }
    }
}

static void parse_v2_fields(PageHeader *header, Cursor *in, ThriftType type) {
    for (ThriftField field = thrift_struct(in, type); thrift_next(in, &field);) {
        if (field.id == 7) header->is_raw = field.type == THRIFT_FALSE;
        switch (field.id) {
        case 1: header->entries = thrift_size(in, field.type); break;
        case 4: header->encoding = thrift_size(in, field.type); break;
        case 5: header->definition_bytes = thrift_size(in, field.type); break;
        case 6: header->repetition_bytes = thrift_size(in, field.type); break;
        default: thrift_skip(in, field.type);
        }
    }
}

static bool parse_header(PageHeader *header, Span bytes, int64_t offset) {
    Cursor in = cursor_over(bytes);
    *header = (PageHeader){.type = -1};
    for (ThriftField field = {0}; thrift_next(&in, &field);) {
        header->has_checksum |= field.id == 4;
        switch (field.id) {
        case 1: header->type = thrift_size(&in, field.type); break;
        case 2: header->expanded_bytes = thrift_size(&in, field.type); break;
        case 3: header->stored_bytes = thrift_size(&in, field.type); break;
        case 4: header->checksum = (uint32_t)thrift_int(&in, field.type); break;
        case 5: parse_v1_fields(header, &in, field.type, true); break;
        case 7: parse_v1_fields(header, &in, field.type, false); break;
        case 8: parse_v2_fields(header, &in, field.type); break;
        default: thrift_skip(&in, field.type);
        }
    }
    header->start = offset + (int64_t)(bytes.length - in.left);
    return !in.bad;
}

static bool header_is_sound(const PageHeader *header, const Chunk *chunk) {
    int64_t smaller = min_i64(header->stored_bytes, header->expanded_bytes);
    return header->type >= 0 && header->stored_bytes <= chunk->end - header->start &&
           (size_t)max_i64(header->stored_bytes, header->expanded_bytes) <=
               PARQUET_MAX_PAGE_BYTES &&
           header->repetition_bytes <= smaller - header->definition_bytes &&
           (header->type == PAGE_DICTIONARY || header->entries <= chunk->entries);
}

bool page_read_header(PageHeader *header, const PageSource *source, int64_t offset, Error *err) {
    /* A header's length is known only once it has been parsed. */
    size_t limit = (size_t)min_i64(source->chunk->end - offset, MAX_HEADER_BYTES);
    bool parsed = false;
    for (size_t length = 0; !parsed && length < limit;) {
        length = (size_t)min_i64(length ? 8 * length : FIRST_HEADER_BYTES, limit);
        uint8_t *bytes = xmalloc(length);
        bool read = file_read_at(source->fd, bytes, length, offset, err);
        parsed = read && parse_header(header, (Span){bytes, length}, offset);
        free(bytes);
        if (!read) return false;
    }
    if (!parsed || !header_is_sound(header, source->chunk))
        return refuse_damaged(err, "header", offset);
    return header->entries <= PARQUET_MAX_PAGE_ENTRIES ||
           refuse(err, "a page has over %d values: save the file with smaller row groups",
                  PARQUET_MAX_PAGE_ENTRIES);
}

/* ---- Bodies ---- */

/* Version 2 keeps its levels outside the compression. */
static bool expand_body(uint8_t *body, Span stored, const PageHeader *header, int64_t codec) {
    if (header->has_checksum && crc32_z(0, stored.data, stored.length) != header->checksum)
        return false;
    Cursor in = cursor_over(stored);
    Span levels = cursor_take(&in, header->repetition_bytes + header->definition_bytes);
    memcpy(body, levels.data, levels.length);
    return codec_expand(body + levels.length, header->expanded_bytes - levels.length,
                        header->is_raw ? CODEC_NONE : codec, cursor_take(&in, in.left));
}

static bool read_body(Page *page, const PageSource *source, const PageHeader *header, Error *err) {
    size_t length = (size_t)header->stored_bytes;
    uint8_t *stored = xmalloc(length);
    uint8_t *body = vector_reserve(&page->body, (size_t)header->expanded_bytes);
    bool ok = file_read_at(source->fd, stored, length, header->start, err) &&
              (expand_body(body, (Span){stored, length}, header, source->chunk->codec) ||
               refuse_damaged(err, "content", header->start));
    free(stored);
    return ok;
}

static bool read_levels(uint8_t *out, int max_level, const PageHeader *header, int64_t v2_bytes,
                        Cursor *in) {
    uint64_t length = header->type == PAGE_DATA_V2 ? (uint64_t)v2_bytes
                      : max_level                  ? cursor_number(in, 4)
                                                   : 0;
    Span bytes = cursor_take(in, length);
    if (max_level) return decode_levels(out, (size_t)header->entries, max_level, bytes);
    memset(out, 0, (size_t)header->entries);
    return true;
}

/* Returns the number of cells. */
static size_t find_row_starts(Page *page, const Leaf *leaf) {
    uint32_t cells = 0;
    page->row_starts.count = 0;
    for (uint32_t entry = 0; entry < page->entries; entry++) {
        if (page->repetitions.items[entry] == 0)
            vector_push(&page->row_starts, (PagePlace){entry, cells});
        cells += page->definitions.items[entry] == leaf->value_level;
    }
    return cells;
}

static bool decode_body(Page *page, const Leaf *leaf, const PageHeader *header,
                        const Cells *dictionary) {
    Cursor in = cursor_over((Span){page->body.items, (size_t)header->expanded_bytes});
    page->entries = (size_t)header->entries;
    if (header->type == PAGE_DICTIONARY)
        return decode_values(&page->cells, page->entries, leaf, ENCODING_PLAIN,
                             cursor_take(&in, in.left), NULL);
    return read_levels(vector_reserve(&page->repetitions, page->entries), leaf->column.depth,
                       header, header->repetition_bytes, &in) &&
           read_levels(vector_reserve(&page->definitions, page->entries), leaf->value_level, header,
                       header->definition_bytes, &in) &&
           decode_values(&page->cells, find_row_starts(page, leaf), leaf, header->encoding,
                         cursor_take(&in, in.left), dictionary);
}

static bool encodings_are_known(const PageHeader *header, const Leaf *leaf) {
    if (header->type != PAGE_DATA) return encoding_is_known(header->encoding);
    return encoding_is_known(header->encoding) &&
           (leaf->column.depth == 0 || header->repetition_encoding == ENCODING_RLE) &&
           (leaf->value_level == 0 || header->definition_encoding == ENCODING_RLE);
}

bool page_read(Page *page, const PageSource *source, const PageHeader *header,
               const Cells *dictionary, Error *err) {
    if (!encodings_are_known(header, source->leaf))
        return refuse(err, "a page has an encoding that is not read: save the file with pyarrow's "
                           "defaults");
    return codec_check(source->chunk->codec, err) && read_body(page, source, header, err) &&
           (decode_body(page, source->leaf, header, dictionary) ||
            refuse_damaged(err, "content", header->start));
}

void page_free(Page *page) {
    free(page->repetitions.items);
    free(page->definitions.items);
    cells_free(&page->cells);
    free(page->row_starts.items);
    free(page->body.items);
}
