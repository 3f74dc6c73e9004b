#include "data/parquet/builder.h"

/* A dictionary lets a small file stand for any amount of data. */
#define MAX_READ_BYTES (4 * GIB)
#define MAX_READ_ITEMS ((size_t)1 << 29)

static bool refuse_too_large(Error *err) {
    return refuse(err, "these rows are over the limit of %zu GiB for one read",
                  MAX_READ_BYTES / GIB);
}

static void add_item(Builder *builder, int level, bool is_null) {
    vector_push(&builder->levels[level].nulls, is_null);
    builder->null_count += is_null;
}

/* Marks where the level's next item starts in what lies below it. */
static void add_offset(Builder *builder, int level) {
    size_t below = level == builder->leaf->column.depth ? builder->bytes.count
                                                        : builder->levels[level + 1].nulls.count;
    vector_push(&builder->levels[level].offsets, (int64_t)below);
}

static bool has_bytes(const Leaf *leaf) {
    return leaf->column.kind == PARQUET_TEXT || leaf->column.kind == PARQUET_BYTES;
}

static bool add_bytes(Builder *builder, Span value, Error *err) {
    size_t start = builder->bytes.count, end = start + value.length;
    if (end > MAX_READ_BYTES) return refuse_too_large(err);
    add_offset(builder, builder->leaf->column.depth);
    char *bytes = vector_reserve(&builder->bytes, end + 1);
    if (value.length) memcpy(bytes + start, value.data, value.length);
    bytes[end] = '\0';
    builder->bytes.count = end + 1;
    return true;
}

static bool add_value(Builder *builder, const Cell *cell, Error *err) {
    const Leaf *leaf = builder->leaf;
    add_item(builder, leaf->column.depth, !cell);
    if (has_bytes(leaf)) return add_bytes(builder, cell ? cell->bytes : (Span){0}, err);
    if (leaf->column.kind == PARQUET_FLOAT) {
        vector_push(&builder->floats, cell ? cell->real : 0);
        return true;
    }
    if (cell && leaf->is_unsigned && cell->integer < 0)
        return refuse(err, "it has an integer over the limit of 2^63 - 1");
    vector_push(&builder->integers, cell ? cell->integer : 0);
    return true;
}

bool builder_add(Builder *builder, int repetition, int definition, const Cell *cell, Error *err) {
    const Leaf *leaf = builder->leaf;
    if (repetition > builder->open_lists ||
        (repetition > 0 && definition < leaf->item_level[repetition - 1]))
        return refuse(err, "its lists are damaged: fetch the file again");
    if (builder->levels[repetition].nulls.count >= MAX_READ_ITEMS) return refuse_too_large(err);

    /* The entry starts a new list at each level that it does not continue. */
    for (int level = repetition; level < leaf->column.depth; level++) {
        add_offset(builder, level);
        add_item(builder, level, definition < leaf->item_level[level] - 1);
        if (definition < leaf->item_level[level]) {
            builder->open_lists = level;
            return true;
        }
    }
    builder->open_lists = leaf->column.depth;
    return add_value(builder, cell, err);
}

ParquetValues builder_finish(Builder *builder) {
    int depth = builder->leaf->column.depth;
    for (int level = 0; level < depth + has_bytes(builder->leaf); level++)
        add_offset(builder, level);
    const BuilderLevel *last = &builder->levels[depth];
    ParquetValues values = {.kind = builder->leaf->column.kind,
                            .depth = depth,
                            .rows = (int64_t)builder->levels[0].nulls.count,
                            .count = (int64_t)last->nulls.count,
                            .nulls = last->nulls.items,
                            .null_count = builder->null_count,
                            .integers = builder->integers.items,
                            .floats = builder->floats.items,
                            .bytes = builder->bytes.items,
                            .byte_offsets = last->offsets.items};
    for (int level = 0; level < depth; level++) {
        const BuilderLevel *lists = &builder->levels[level];
        values.lists[level] =
            (ParquetLists){(int64_t)lists->nulls.count, lists->offsets.items, lists->nulls.items};
    }
    return values;
}

void parquet_values_free(ParquetValues *values) {
    for (int level = 0; level < values->depth; level++) {
        free(values->lists[level].offsets);
        free(values->lists[level].nulls);
    }
    free(values->nulls);
    free(values->integers);
    free(values->floats);
    free(values->bytes);
    free(values->byte_offsets);
    *values = (ParquetValues){0};
}
