#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

static char *extend(Buffer *buffer, size_t length) {
    buffer->data = vector_grow(buffer->data, &buffer->capacity, buffer->length + length + 1, 1);
    char *tail = buffer->data + buffer->length;
    buffer->length += length;
    tail[length] = '\0';
    return tail;
}

void buffer_append(Buffer *buffer, const void *bytes, size_t length) {
    char *tail = extend(buffer, length);
    if (length) memcpy(tail, bytes, length);
}

void buffer_puts(Buffer *buffer, const char *text) {
    buffer_append(buffer, text, strlen(text));
}

void buffer_putc(Buffer *buffer, char byte) {
    *extend(buffer, 1) = byte;
}

void buffer_printf(Buffer *buffer, const char *format, ...) {
    va_list args;
    va_start(args, format);
    size_t length = (size_t)max_i64(vsnprintf(NULL, 0, format, args), 0);
    va_end(args);
    va_start(args, format);
    vsnprintf(extend(buffer, length), length + 1, format, args);
    va_end(args);
}

void buffer_append_printable(Buffer *buffer, const char *text, size_t length) {
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        if ((byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7f)
            buffer_printf(buffer, "\\x%02x", byte);
        else
            buffer_putc(buffer, text[i]);
    }
}

void buffer_truncate(Buffer *buffer, size_t length) {
    assert(length <= buffer->length);
    buffer->length = length;
    if (buffer->data) buffer->data[length] = '\0';
}

const char *buffer_text(const Buffer *buffer) {
    return buffer->data ? buffer->data : "";
}

char *buffer_release(Buffer *buffer) {
    char *text = buffer->data ? buffer->data : xstrdup("");
    *buffer = (Buffer){0};
    return text;
}

void buffer_free(Buffer *buffer) {
    free(buffer->data);
    *buffer = (Buffer){0};
}
