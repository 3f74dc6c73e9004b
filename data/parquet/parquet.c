#include "data/parquet/parquet.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/files.h"
#include "base/sorted.h"
#include "data/parquet/chunk_reader.h"

struct ParquetFile {
    char *path;
    int fd;
    Footer footer;
    ChunkReader *readers; /* one for each leaf */
};

ParquetFile *parquet_open(const char *path, Error *err) {
    int64_t size;
    int fd = file_open_in_place(path, &size, err);
    if (fd < 0) return NULL;
    ParquetFile *file = NEW(ParquetFile);
    *file = (ParquetFile){.path = xstrdup(path), .fd = fd};
    if (!footer_read(&file->footer, path, fd, size, err)) {
        parquet_close(file);
        return NULL;
    }
    file->readers = NEW_ARRAY(ChunkReader, file->footer.leaves.count);
    return file;
}

void parquet_close(ParquetFile *file) {
    if (!file) return;
    for (size_t i = 0; file->readers && i < file->footer.leaves.count; i++)
        chunk_reader_free(&file->readers[i]);
    free(file->readers);
    footer_free(&file->footer);
    close(file->fd);
    free(file->path);
    free(file);
}

int64_t parquet_rows(const ParquetFile *file) {
    return file->footer.rows;
}

int parquet_column_count(const ParquetFile *file) {
    return (int)file->footer.leaves.count;
}

const ParquetColumn *parquet_column(const ParquetFile *file, int index) {
    assert(index >= 0 && index < parquet_column_count(file));
    return &file->footer.leaves.items[index].column;
}

static int find_leaf(const ParquetFile *file, const char *name) {
    for (int i = 0; i < parquet_column_count(file); i++)
        if (strcmp(parquet_column(file, i)->name, name) == 0) return i;
    return -1;
}

const ParquetColumn *parquet_find(const ParquetFile *file, const char *name) {
    int index = find_leaf(file, name);
    return index < 0 ? NULL : parquet_column(file, index);
}

const char *parquet_metadata(const ParquetFile *file, const char *key) {
    for (size_t i = 0; i < file->footer.keys.count; i++)
        if (strcmp(file->footer.keys.items[i], key) == 0) return file->footer.values.items[i];
    return NULL;
}

static bool refuse_absent(const ParquetFile *file, const char *column, Error *err) {
    Buffer names = {0};
    for (int i = 0; i < parquet_column_count(file); i++) {
        const char *name = parquet_column(file, i)->name;
        if (i > 0) buffer_puts(&names, ", ");
        buffer_append_printable(&names, name, strlen(name));
    }
    error_set(err, EXIT_BAD_INPUT, "%s has no column %s; it has: %s", file->path, column,
              buffer_text(&names));
    buffer_free(&names);
    return false;
}

static bool read_rows(ParquetFile *file, int leaf, int64_t row, int64_t end, Builder *out,
                      Error *err) {
    const Footer *footer = &file->footer;
    ChunkReader *reader = &file->readers[leaf];
    while (row < end) {
        size_t group = sorted_first_above(footer->group_ends.items, footer->group_ends.count, row);
        int64_t group_start = group ? footer->group_ends.items[group - 1] : 0;
        int64_t group_end = footer->group_ends.items[group], stop = min_i64(end, group_end);
        const Chunk *chunk = &footer->chunks.items[group * footer->leaves.count + leaf];
        if (reader->source.chunk != chunk)
            chunk_reader_start(reader, (PageSource){file->fd, out->leaf, chunk},
                               group_end - group_start);
        if (!chunk_reader_read(reader, row - group_start, stop - group_start, out, err)) {
            reader->source.chunk = NULL;
            return error_at(err, "%s, column %s, row group %zu", file->path, out->leaf->column.name,
                            group);
        }
        row = stop;
    }
    return true;
}

bool parquet_read(ParquetFile *file, const char *column, int64_t first_row, int64_t rows,
                  ParquetValues *out, Error *err) {
    parquet_values_free(out);
    int leaf = find_leaf(file, column);
    if (leaf < 0) return refuse_absent(file, column, err);
    Builder builder = {.leaf = &file->footer.leaves.items[leaf]};
    if (builder.leaf->why_unsupported)
        return refuse(err, "%s, column %s: %s are not read: save it as plain numbers or text",
                      file->path, column, builder.leaf->why_unsupported);
    if (first_row < 0 || rows < 0 || rows > parquet_rows(file) - first_row)
        return refuse(err, "%s has %" PRId64 " rows, so not %" PRId64 " from row %" PRId64,
                      file->path, parquet_rows(file), rows, first_row);

    bool ok = read_rows(file, leaf, first_row, first_row + rows, &builder, err);
    *out = builder_finish(&builder);
    if (!ok) parquet_values_free(out);
    return ok;
}
