#include "tests/unit/parquet_json.h"

#include "base/buffer.h"

static Json *value_json(const ParquetValues *values, int64_t index) {
    if (values->nulls[index]) return NULL;
    if (values->kind == PARQUET_BOOL) return json_object_new_boolean(values->integers[index] != 0);
    if (values->kind == PARQUET_INTEGER) return json_object_new_int64(values->integers[index]);
    if (values->kind == PARQUET_FLOAT) return json_object_new_double(parquet_number(values, index));
    size_t length;
    const char *bytes = parquet_string(values, index, &length);
    assert(bytes[length] == '\0');
    if (values->kind == PARQUET_TEXT) return json_object_new_string_len(bytes, (int)length);
    Buffer hex = {0};
    for (size_t i = 0; i < length; i++) buffer_printf(&hex, "%02x", (uint8_t)bytes[i]);
    Json *json = json_object_new_string(buffer_text(&hex));
    buffer_free(&hex);
    return json;
}

static Json *items_json(const ParquetValues *values, int level, int64_t first, int64_t end) {
    Json *array = json_object_new_array();
    for (int64_t i = first; i < end; i++) {
        Json *item = NULL;
        if (level == values->depth) {
            item = value_json(values, i);
        } else if (!values->lists[level].nulls[i]) {
            const int64_t *offsets = values->lists[level].offsets;
            item = items_json(values, level + 1, offsets[i], offsets[i + 1]);
        }
        json_object_array_add(array, item);
    }
    return array;
}

Json *parquet_json(const ParquetValues *values) {
    return items_json(values, 0, 0, values->rows);
}
