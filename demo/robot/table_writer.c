#include "demo/robot/table_writer.h"

#include "base/files.h"
#include "data/parquet/page.h"

/* ---- Thrift. A field gives its number outright, so nothing need remember the one before. ---- */

static void put_varint(Buffer *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7) buffer_putc(out, (char)(value | 0x80));
    buffer_putc(out, (char)value);
}

static void put_field(Buffer *out, int id, ThriftType type) {
    buffer_putc(out, (char)type);
    put_varint(out, 2 * id);
}

static void put_int(Buffer *out, int id, ThriftType type, uint64_t value) {
    put_field(out, id, type);
    put_varint(out, 2 * value);
}

static void put_text(Buffer *out, const char *text) {
    put_varint(out, strlen(text));
    buffer_puts(out, text);
}

static void put_list(Buffer *out, int id, ThriftType item, int count) {
    put_field(out, id, THRIFT_LIST);
    buffer_putc(out, (char)(0xf0 | item));
    put_varint(out, count);
}

static void put_end(Buffer *out) {
    buffer_putc(out, THRIFT_STOP);
}

/* ---- Parquet. A list is a bare repeated field. ---- */

static int64_t entries_of(const TableColumn *column, int64_t rows) {
    return rows * max_i64(column->width, 1);
}

static StoredType type_of(const TableColumn *column) {
    return column->width ? STORED_FLOAT : STORED_INT64;
}

/* A run of one for each entry: `first` at the start of a row, and 1 after it. */
static void put_levels(Buffer *out, int64_t entries, int width, char first) {
    uint32_t length = (uint32_t)(2 * entries);
    buffer_append(out, &length, sizeof length);
    for (int64_t i = 0; i < entries; i++) buffer_append(out, (char[]){2, i % width ? 1 : first}, 2);
}

static void put_page(Buffer *out, const TableColumn *column, int64_t rows) {
    int64_t entries = entries_of(column, rows);
    Buffer body = {0};
    if (column->width) {
        put_levels(&body, entries, column->width, 0);
        put_levels(&body, entries, column->width, 1);
    }
    buffer_append(&body, column->values,
                  entries * (column->width ? sizeof(float) : sizeof(int64_t)));
    put_int(out, 1, THRIFT_I32, PAGE_DATA);
    put_int(out, 2, THRIFT_I32, body.length);
    put_int(out, 3, THRIFT_I32, body.length);
    put_field(out, 5, THRIFT_STRUCT);
    put_int(out, 1, THRIFT_I32, entries);
    put_int(out, 2, THRIFT_I32, ENCODING_PLAIN);
    put_int(out, 3, THRIFT_I32, ENCODING_RLE);
    put_int(out, 4, THRIFT_I32, ENCODING_RLE);
    put_end(out);
    put_end(out);
    buffer_append(out, body.data, body.length);
    buffer_free(&body);
}

static void put_chunk(Buffer *out, const TableColumn *column, int64_t rows, size_t start,
                      size_t end) {
    put_int(out, 2, THRIFT_I64, 0);
    put_field(out, 3, THRIFT_STRUCT);
    put_int(out, 1, THRIFT_I32, type_of(column));
    put_list(out, 2, THRIFT_I32, 1);
    put_varint(out, ENCODING_PLAIN);
    put_list(out, 3, THRIFT_BINARY, 1);
    put_text(out, column->name);
    put_int(out, 4, THRIFT_I32, 0); /* no compression */
    put_int(out, 5, THRIFT_I64, entries_of(column, rows));
    put_int(out, 6, THRIFT_I64, end - start);
    put_int(out, 7, THRIFT_I64, end - start);
    put_int(out, 9, THRIFT_I64, start);
    put_end(out);
    put_end(out);
}

static void put_schema(Buffer *out, const TableColumn *columns, int count) {
    enum { REQUIRED = 0, REPEATED = 2 };
    put_list(out, 2, THRIFT_STRUCT, 1 + count);
    put_field(out, 4, THRIFT_BINARY);
    put_text(out, "schema");
    put_int(out, 5, THRIFT_I32, count);
    put_end(out);
    for (int i = 0; i < count; i++) {
        put_int(out, 1, THRIFT_I32, type_of(&columns[i]));
        put_int(out, 3, THRIFT_I32, columns[i].width ? REPEATED : REQUIRED);
        put_field(out, 4, THRIFT_BINARY);
        put_text(out, columns[i].name);
        put_end(out);
    }
}

bool table_write(const char *path, const TableColumn *columns, int count, int64_t rows,
                 Error *err) {
    Buffer file = {0}, footer = {0};
    buffer_puts(&file, "PAR1");
    put_int(&footer, 1, THRIFT_I32, 1); /* the format's version */
    put_schema(&footer, columns, count);
    put_int(&footer, 3, THRIFT_I64, rows);
    put_list(&footer, 4, THRIFT_STRUCT, 1);
    put_list(&footer, 1, THRIFT_STRUCT, count);
    for (int i = 0; i < count; i++) {
        size_t start = file.length;
        put_page(&file, &columns[i], rows);
        put_chunk(&footer, &columns[i], rows, start, file.length);
    }
    put_int(&footer, 2, THRIFT_I64, file.length - strlen("PAR1"));
    put_int(&footer, 3, THRIFT_I64, rows);
    put_end(&footer);
    put_end(&footer);

    uint32_t length = (uint32_t)footer.length;
    buffer_append(&file, footer.data, length);
    buffer_append(&file, &length, sizeof length);
    buffer_puts(&file, "PAR1");
    bool ok = file_write(path, file.data, file.length, err);
    buffer_free(&file);
    buffer_free(&footer);
    return ok;
}
