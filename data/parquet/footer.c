#include "data/parquet/footer.h"

#include "base/files.h"

#define MAX_FOOTER_BYTES (256 * MIB)
#define MAX_COUNT ((int64_t)1 << 48) /* of rows or bytes: sums of two cannot overflow */

enum { MAGIC_BYTES = 4 };

static int64_t read_count(Cursor *in, ThriftType type) {
    int64_t count = thrift_size(in, type);
    if (count > MAX_COUNT) cursor_spoil(in);
    return min_i64(count, MAX_COUNT);
}

static Chunk read_chunk_metadata(Cursor *in, ThriftType type) {
    Chunk chunk = {0};
    int64_t bytes = 0, data_start = 0, dictionary_start = 0;
    for (ThriftField field = thrift_struct(in, type); thrift_next(in, &field);) {
        switch (field.id) {
        case 4: chunk.codec = thrift_size(in, field.type); break;
        case 5: chunk.entries = read_count(in, field.type); break;
        case 7: bytes = read_count(in, field.type); break;
        case 9: data_start = read_count(in, field.type); break;
        case 11: dictionary_start = read_count(in, field.type); break;
        default: thrift_skip(in, field.type);
        }
    }
    chunk.start = dictionary_start ? dictionary_start : data_start;
    chunk.end = chunk.start + bytes;
    return chunk;
}

static Chunk read_chunk(Cursor *in, ThriftType type) {
    Chunk chunk = {0};
    for (ThriftField field = thrift_struct(in, type); thrift_next(in, &field);) {
        if (field.id == 3)
            chunk = read_chunk_metadata(in, field.type);
        else
            thrift_skip(in, field.type);
    }
    return chunk;
}

static void read_row_group(Footer *footer, Cursor *in, ThriftType type) {
    for (ThriftField field = thrift_struct(in, type); thrift_next(in, &field);) {
        if (field.id == 1) {
            for (ThriftList list = thrift_list(in, field.type); thrift_next_item(in, &list);) {
                vector_push(&footer->chunks, read_chunk(in, list.type));
                if (footer->chunks.count > (footer->group_ends.count + 1) * footer->leaves.count)
                    cursor_spoil(in);
            }
        } else if (field.id == 3) {
            footer->rows += read_count(in, field.type);
            if (footer->rows > MAX_COUNT) cursor_spoil(in);
        } else {
            thrift_skip(in, field.type);
        }
    }
    vector_push(&footer->group_ends, footer->rows);
    if (footer->chunks.count != footer->group_ends.count * footer->leaves.count) cursor_spoil(in);
}

static void read_key_value(Footer *footer, Cursor *in, ThriftType type) {
    Span key = {in->at, 0}, value = key;
    for (ThriftField field = thrift_struct(in, type); thrift_next(in, &field);) {
        switch (field.id) {
        case 1: key = thrift_binary(in, field.type); break;
        case 2: value = thrift_binary(in, field.type); break;
        default: thrift_skip(in, field.type);
        }
    }
    if (key.length == 0) return;
    vector_push(&footer->keys, xstrndup((const char *)key.data, key.length));
    vector_push(&footer->values, xstrndup((const char *)value.data, value.length));
}

static bool parse_footer(Footer *footer, Span bytes) {
    Cursor in = cursor_over(bytes);
    bool has_schema = false;
    int64_t stated_rows = 0;
    for (ThriftField field = {0}; thrift_next(&in, &field);) {
        if (field.id == 2 && !has_schema) {
            schema_read(&footer->leaves, &in, field.type);
            has_schema = true;
        } else if (field.id == 4 && has_schema) {
            for (ThriftList list = thrift_list(&in, field.type); thrift_next_item(&in, &list);)
                read_row_group(footer, &in, list.type);
        } else if (field.id == 5) {
            for (ThriftList list = thrift_list(&in, field.type); thrift_next_item(&in, &list);)
                read_key_value(footer, &in, list.type);
        } else if (field.id == 3) {
            stated_rows = thrift_size(&in, field.type);
        } else {
            thrift_skip(&in, field.type);
        }
    }
    return has_schema && !in.bad && stated_rows == footer->rows;
}

static bool chunks_end_by(const Footer *footer, int64_t offset) {
    for (size_t i = 0; i < footer->chunks.count; i++)
        if (footer->chunks.items[i].end > offset) return false;
    return true;
}

bool footer_read(Footer *footer, const char *path, int fd, int64_t size, Error *err) {
    char head[MAGIC_BYTES] = {0};
    struct {
        uint32_t length;
        char magic[MAGIC_BYTES];
    } tail = {0};
    int64_t tail_start = size - (int64_t)sizeof tail;
    if (!file_read_at(fd, head, (size_t)min_i64(size, MAGIC_BYTES), 0, err) ||
        (tail_start >= MAGIC_BYTES && !file_read_at(fd, &tail, sizeof tail, tail_start, err)))
        return error_at(err, "%s", path);

    if (memcmp(head, "PARE", MAGIC_BYTES) == 0)
        return refuse(err, "%s is encrypted: save a plain copy", path);
    if (memcmp(head, "PAR1", (size_t)min_i64(size, MAGIC_BYTES)) != 0)
        return refuse(err, "%s is not a Parquet file", path);
    if (memcmp(tail.magic, "PAR1", MAGIC_BYTES) != 0)
        return refuse(err, "%s is cut short, or its writer never closed it: fetch it again", path);
    int64_t start = tail_start - tail.length;
    if (start >= MAGIC_BYTES && tail.length > MAX_FOOTER_BYTES)
        return refuse(err, "%s has a footer over the limit of %zu MiB: use larger row groups", path,
                      MAX_FOOTER_BYTES / MIB);

    bool whole = start >= MAGIC_BYTES;
    if (whole) {
        uint8_t *bytes = xmalloc(tail.length);
        bool read = file_read_at(fd, bytes, tail.length, start, err);
        whole = read && parse_footer(footer, (Span){bytes, tail.length});
        free(bytes);
        if (!read) return error_at(err, "%s", path);
    }
    return (whole && chunks_end_by(footer, start)) ||
           refuse(err, "%s has a damaged footer: fetch it again", path);
}

void footer_free(Footer *footer) {
    schema_free(&footer->leaves);
    free(footer->group_ends.items);
    free(footer->chunks.items);
    strings_free(&footer->keys);
    strings_free(&footer->values);
}
