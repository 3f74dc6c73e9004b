/* Parquet's compression. Snappy and LZ4 blocks are a page of code each, so they need no library. */
#pragma once

#include "base/error.h"
#include "data/parquet/cursor.h"

/* Numbered as in the format. */
enum {
    CODEC_NONE,
    CODEC_SNAPPY,
    CODEC_GZIP,
    CODEC_LZO,
    CODEC_BROTLI,
    CODEC_HADOOP_LZ4,
    CODEC_ZSTD,
    CODEC_LZ4
};

bool codec_check(int64_t codec, Error *err); /* refuses one that this build cannot read */
/* False unless the input expands to exactly `length` bytes. */
bool codec_expand(uint8_t *out, size_t length, int64_t codec, Span in);
