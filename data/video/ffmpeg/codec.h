/* What the scanner and the decoder share. */
#pragma once

#include <libavcodec/avcodec.h>

#include "base/error.h"

/* A decoder that needs no hardware. The error names no place. */
const AVCodec *video_find_codec(enum AVCodecID id, Error *err);

/* For what FFmpeg allocates. As with xmalloc, running out is fatal. */
static inline void *must_have(void *allocated) {
    if (!allocated) fatal("out of memory for video");
    return allocated;
}

static inline int64_t big_endian(const uint8_t *bytes, int count) {
    uint64_t value = 0;
    for (int i = 0; i < count; i++) value = value << 8 | bytes[i];
    return (int64_t)value;
}
