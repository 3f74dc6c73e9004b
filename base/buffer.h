/* Growing bytes, always followed by a NUL. Start from {0}. */
#pragma once

#include "base/common.h"

C_LINKAGE_BEGIN

typedef struct {
    char *data; /* NULL until the first append */
    size_t length, capacity;
} Buffer;

void buffer_append(Buffer *buffer, const void *bytes, size_t length);
void buffer_puts(Buffer *buffer, const char *text);
void buffer_putc(Buffer *buffer, char byte);
void buffer_printf(Buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
/* For a terminal: control characters but newline and tab become \xNN, so text cannot steer it. */
void buffer_append_printable(Buffer *buffer, const char *text, size_t length);
void buffer_truncate(Buffer *buffer, size_t length);
const char *buffer_text(const Buffer *buffer); /* never NULL */
char *buffer_release(Buffer *buffer);          /* the caller frees it; the buffer is empty again */
void buffer_free(Buffer *buffer);

C_LINKAGE_END
