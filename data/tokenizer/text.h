/* Text on its way through the pipeline: valid UTF-8 that knows where in the input each of its
 * bytes came from. */
#pragma once

#include "base/alloc.h"
#include "data/tokenizer/unicode.h"

typedef struct {
    uint32_t start, end;
} Span;

typedef VECTOR(Span) Spans;

/* A view. Most text is never rewritten, and then `offset` is all there is to know. */
typedef struct {
    const char *bytes;
    uint32_t length;
    uint32_t offset;     /* of the first byte in the input, while `origins` is NULL */
    const Span *origins; /* for each byte, the character of the input that it came from */
} Text;

static inline Text text_slice(Text text, uint32_t start, uint32_t end) {
    return (Text){text.bytes + start, end - start, text.offset + start,
                  text.origins ? text.origins + start : NULL};
}

/* The whole characters of the input behind bytes [start, end), which is not empty. */
static inline Span text_origin(Text text, uint32_t start, uint32_t end) {
    if (text.origins) return (Span){text.origins[start].start, text.origins[end - 1].end};
    while (end < text.length && utf8_is_continuation(text.bytes[end])) end++;
    return (Span){text.offset + utf8_start(text.bytes, start), text.offset + end};
}

/* Owns rewritten text. Start from {0}. */
typedef struct {
    VECTOR(char) bytes;
    Spans origins;
} TextWriter;

void text_restart(TextWriter *writer);
void text_put(TextWriter *writer, const char *bytes, size_t length, Span origin);
void text_copy(TextWriter *writer, Text text);
Text text_written(const TextWriter *writer);
void text_writer_free(TextWriter *writer);
