/* Writing text together with its origins. */
#include "data/tokenizer/text.h"

#include <string.h>

void text_restart(TextWriter *writer) {
    writer->bytes.count = writer->origins.count = 0;
}

/* Appends the bytes, and returns the place for their origins. */
static Span *extend(TextWriter *writer, const char *bytes, size_t length) {
    size_t count = writer->bytes.count;
    if (count + length >= writer->bytes.capacity) {
        vector_reserve(&writer->bytes, count + length + 1);
        vector_reserve(&writer->origins, writer->bytes.capacity);
    }
    memcpy(writer->bytes.items + count, bytes, length);
    writer->bytes.count = writer->origins.count = count + length;
    return writer->origins.items + count;
}

void text_put(TextWriter *writer, const char *bytes, size_t length, Span origin) {
    Span *origins = extend(writer, bytes, length);
    for (size_t i = 0; i < length; i++) origins[i] = origin;
}

void text_copy(TextWriter *writer, Text text) {
    Span *origins = extend(writer, text.bytes, text.length);
    for (uint32_t i = 0; i < text.length; i++) origins[i] = text_origin(text, i, i + 1);
}

Text text_written(const TextWriter *writer) {
    return (Text){writer->bytes.items, (uint32_t)writer->bytes.count, 0, writer->origins.items};
}

void text_writer_free(TextWriter *writer) {
    free(writer->bytes.items);
    free(writer->origins.items);
}
