#include "data/parquet/codecs.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#ifdef HAVE_BROTLI
#include <brotli/decode.h>
#endif

/* ---- Snappy and LZ4: literals, and copies of earlier output ---- */

typedef struct {
    uint8_t *data;
    size_t done, length;
} Output;

static bool put_literal(Output *out, Cursor *in, uint64_t length) {
    Span literal = cursor_take(in, length);
    if (in->bad || length > out->length - out->done) return false;
    memcpy(out->data + out->done, literal.data, length);
    out->done += length;
    return true;
}

static bool put_copy(Output *out, uint64_t distance, uint64_t length) {
    if (distance == 0 || distance > out->done || length > out->length - out->done) return false;
    /* A copy may overlap itself. The pattern then repeats, and doubles with each piece. */
    const uint8_t *from = out->data + out->done - distance;
    for (; length > 0; distance *= 2) {
        size_t piece = length < distance ? length : distance;
        memcpy(out->data + out->done, from, piece);
        out->done += piece;
        length -= piece;
    }
    return true;
}

static bool expand_snappy(Output out, Cursor in) {
    enum { LITERAL, SHORT_COPY, COPY, FAR_COPY, LONG_LITERAL = 60 };
    bool ok = cursor_varint(&in) == out.length;
    while (ok && in.left) {
        uint64_t tag = cursor_number(&in, 1), size = tag >> 2;
        switch (tag & 3) {
        case LITERAL:
            if (size >= LONG_LITERAL) size = cursor_number(&in, size - LONG_LITERAL + 1);
            ok = put_literal(&out, &in, size + 1);
            break;
        case SHORT_COPY:
            ok = put_copy(&out, size >> 3 << 8 | cursor_number(&in, 1), (size & 7) + 4);
            break;
        case COPY: ok = put_copy(&out, cursor_number(&in, 2), size + 1); break;
        case FAR_COPY: ok = put_copy(&out, cursor_number(&in, 4), size + 1); break;
        }
    }
    return ok && !in.bad && out.done == out.length;
}

static uint64_t lz4_length(Cursor *in, uint64_t nibble) {
    uint64_t length = nibble;
    for (uint64_t more = nibble == 15 ? 255 : 0; more == 255; length += more)
        more = cursor_number(in, 1);
    return length;
}

static bool expand_lz4(Output out, Cursor in) {
    for (;;) {
        uint64_t token = cursor_number(&in, 1);
        if (!put_literal(&out, &in, lz4_length(&in, token >> 4))) return false;
        if (in.left == 0) return out.done == out.length;
        uint64_t distance = cursor_number(&in, 2);
        if (!put_copy(&out, distance, lz4_length(&in, token & 15) + 4)) return false;
    }
}

/* ---- Through libraries ---- */

static bool expand_gzip(Output out, Span in) {
    enum { EITHER_HEADER = 32 };
    z_stream stream = {.next_in = in.data,
                       .avail_in = (uInt)in.length,
                       .next_out = out.data,
                       .avail_out = (uInt)out.length};
    if (inflateInit2(&stream, MAX_WBITS + EITHER_HEADER) != Z_OK) return false;
    int status; /* a page may hold several members */
    do status = inflate(&stream, Z_FINISH);
    while (status == Z_STREAM_END && stream.avail_in && inflateReset(&stream) == Z_OK);
    inflateEnd(&stream);
    return status == Z_STREAM_END && stream.avail_out == 0;
}

bool codec_check(int64_t codec, Error *err) {
#ifndef HAVE_BROTLI
    if (codec == CODEC_BROTLI)
        return refuse(err, "it is compressed with Brotli, which this build lacks: run `make deps`, "
                           "then `make`");
#endif
    if (codec != CODEC_LZO && codec != CODEC_HADOOP_LZ4 && codec <= CODEC_LZ4) return true;
    return refuse(err, "it is compressed with %s, which is not read: save it with Snappy or zstd",
                  codec == CODEC_LZO          ? "LZO"
                  : codec == CODEC_HADOOP_LZ4 ? "Hadoop's LZ4"
                                              : "an unknown codec");
}

bool codec_expand(uint8_t *out, size_t length, int64_t codec, Span in) {
    Output output = {out, 0, length};
    if (in.length == 0) return length == 0;
    switch (codec) {
    case CODEC_NONE: {
        Cursor all = cursor_over(in);
        return in.length == length && put_literal(&output, &all, length);
    }
    case CODEC_SNAPPY: return expand_snappy(output, cursor_over(in));
    case CODEC_LZ4: return expand_lz4(output, cursor_over(in));
    case CODEC_GZIP: return expand_gzip(output, in);
    case CODEC_ZSTD: return ZSTD_decompress(out, length, in.data, in.length) == length;
#ifdef HAVE_BROTLI
    case CODEC_BROTLI:
        return BrotliDecoderDecompress(in.length, in.data, &length, out) && length == output.length;
#endif
    default: return false;
    }
}
