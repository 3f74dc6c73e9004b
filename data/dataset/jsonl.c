/* The window holds the unread part of the file. It grows only for a line that does not fit. */
#include "data/dataset/jsonl.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/files.h"
#include "data/chat/strict_json.h"

#define WINDOW_BYTES (2 * MIB)
#define ONE_PER_LINE "write one JSON object on each line"

struct JsonlReader {
    char *path;
    FILE *file;
    VECTOR(char) window;
    size_t consumed;
    bool at_end;
    char line_end;
    int64_t lines;
};

static bool refill(JsonlReader *reader, Error *err) {
    size_t kept = reader->window.count - reader->consumed;
    vector_reserve(&reader->window, kept + WINDOW_BYTES);
    char *window = reader->window.items;
    memmove(window, window + reader->consumed, kept);
    size_t fresh = fread(window + kept, 1, WINDOW_BYTES, reader->file);
    if (ferror(reader->file)) return fail(err, "cannot read %s: %s", reader->path, strerror(errno));
    reader->consumed = 0;
    reader->window.count = kept + fresh;
    reader->at_end = fresh < WINDOW_BYTES;
    return true;
}

static bool has_prefix(const char *bytes, size_t length, const char *prefix) {
    return length >= strlen(prefix) && memcmp(bytes, prefix, strlen(prefix)) == 0;
}

static bool check_format(const char *path, const char *head, size_t length, Error *err) {
    static const struct {
        const char *magic, *problem;
    } foreign[] = {
        {"\x1f\x8b", "is compressed: unpack it with gunzip"},
        {"\x28\xb5\x2f\xfd", "is compressed: unpack it with unzstd"},
        {"PK\x03\x04", "is a zip archive or a spreadsheet: save its rows as JSON Lines"},
        {"PAR1", "is a Parquet file: save its rows as JSON Lines"},
    };
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        if (has_prefix(head, length, foreign[i].magic))
            return refuse(err, "%s %s", path, foreign[i].problem);
    if (has_prefix(head, length, "\xff\xfe") || has_prefix(head, length, "\xfe\xff") ||
        (length >= 2 && !head[0] != !head[1]))
        return refuse(err, "%s is UTF-16 text: save it as UTF-8", path);
    return file_check_not_lfs_pointer(path, head, length, err);
}

static bool start_reading(JsonlReader *reader, Error *err) {
    if (path_is_dir(reader->path))
        return refuse(err, "%s is a folder: name a JSON Lines file", reader->path);
    reader->file = fopen(reader->path, "rbe");
    if (!reader->file) return refuse(err, "cannot open %s: %s", reader->path, strerror(errno));
    if (!refill(reader, err)) return false;
    const char *head = reader->window.items;
    size_t length = reader->window.count;
    reader->line_end = !memchr(head, '\n', length) && memchr(head, '\r', length) ? '\r' : '\n';
    return check_format(reader->path, head, length, err);
}

JsonlReader *jsonl_open(const char *path, Error *err) {
    JsonlReader *reader = NEW(JsonlReader);
    reader->path = xstrdup(path);
    if (start_reading(reader, err)) return reader;
    jsonl_close(reader);
    return NULL;
}

void jsonl_close(JsonlReader *reader) {
    if (!reader) return;
    if (reader->file) fclose(reader->file);
    free(reader->window.items);
    free(reader->path);
    free(reader);
}

static size_t count_space(Record record) {
    size_t count = 0;
    while (count < record.length && record.text[count] && strchr(" \t\r\n", record.text[count]))
        count++;
    return count;
}

static void take_line(JsonlReader *reader, size_t length, Records *out) {
    Record record = {reader->window.items + reader->consumed, length, ++reader->lines};
    reader->consumed += length;
    /* Files that were joined have a BOM at the start of each. */
    if (has_prefix(record.text, record.length, "\xef\xbb\xbf")) {
        record.text += 3;
        record.length -= 3;
    }
    if (count_space(record) == record.length) return;
    while (record.text[record.length - 1] == '\n' || record.text[record.length - 1] == '\r')
        record.length--;
    vector_push(out, record);
}

bool jsonl_next_block(JsonlReader *reader, Records *out, Error *err) {
    out->count = 0;
    while (out->count < JSONL_BLOCK_RECORDS) {
        const char *start = reader->window.items + reader->consumed;
        size_t left = reader->window.count - reader->consumed;
        const char *end = memchr(start, reader->line_end, left);
        size_t length = end ? (size_t)(end - start) : left;
        bool too_long = length > JSONL_MAX_LINE_BYTES;
        if (!too_long && (end || (reader->at_end && left))) {
            take_line(reader, end ? length + 1 : length, out);
            continue;
        }
        /* A refill would move the records in hand, and a fault in them must be reported first. */
        if (out->count || (reader->at_end && !left)) break;
        if (too_long)
            return refuse(err, "%s: line %lld is longer than the limit of %zu MiB: " ONE_PER_LINE,
                          reader->path, (long long)reader->lines + 1, JSONL_MAX_LINE_BYTES / MIB);
        if (!refill(reader, err)) return false;
    }
    return true;
}

static bool parse_object(Record record, Json **out, Error *err) {
    size_t indent = count_space(record);
    char first = record.text[indent];
    if (first == '[') return refuse(err, "this starts a JSON list: " ONE_PER_LINE ", with no [ ]");
    if (first != '{') return refuse(err, "this is not a JSON object in { }: " ONE_PER_LINE);
    if (indent + 1 == record.length)
        return refuse(err, "this object goes on past the end of the line: " ONE_PER_LINE);
    return strict_json_parse(record.text, record.length, out, err);
}

Json *jsonl_parse(Record record, Error *err) {
    Json *row = NULL;
    return parse_object(record, &row, err) ? row : NULL;
}
