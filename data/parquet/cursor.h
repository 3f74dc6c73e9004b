/* Reads untrusted bytes in order. Running off the end sets `bad` and gives zeros from then on, so a
 * parser checks once, after a run of reads. */
#pragma once

#include <string.h>

#include "base/common.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as they are stored");

typedef struct {
    const uint8_t *data;
    size_t length;
} Span;

typedef struct {
    const uint8_t *at;
    size_t left;
    bool bad;
} Cursor;

static inline Cursor cursor_over(Span span) {
    return (Cursor){span.data, span.length, false};
}

/* False, for `return cursor_spoil(in)`. */
static inline bool cursor_spoil(Cursor *in) {
    in->left = 0;
    in->bad = true;
    return false;
}

/* Empty if there are too few. */
static inline Span cursor_take(Cursor *in, uint64_t length) {
    if (length > in->left) {
        cursor_spoil(in);
        length = 0;
    }
    Span span = {in->at, length};
    in->at += length;
    in->left -= length;
    return span;
}

/* Little-endian, of at most 8 bytes. */
static inline uint64_t cursor_number(Cursor *in, size_t bytes) {
    uint64_t value = 0;
    Span span = cursor_take(in, bytes);
    if (span.length == bytes) memcpy(&value, span.data, bytes);
    return value;
}

/* Seven bits a byte, lowest first. */
static inline uint64_t cursor_varint(Cursor *in) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint64_t byte = cursor_number(in, 1);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80) return value;
    }
    cursor_spoil(in);
    return 0;
}

static inline int64_t cursor_zigzag(Cursor *in) {
    uint64_t value = cursor_varint(in);
    return (int64_t)(value >> 1 ^ -(value & 1));
}
