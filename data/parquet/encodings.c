#include "data/parquet/encodings.h"

#include "base/floats.h"

void cells_free(Cells *cells) {
    free(cells->items);
    free(cells->rebuilt.items);
}

/* The index-th number of `width` bits, packed lowest bit first. Bits past the end are 0. */
static inline uint64_t unpack(Span packed, uint64_t index, unsigned width) {
    uint64_t byte = index * width / 8, shift = index * width % 8;
    unsigned __int128 window = 0;
    if (byte + sizeof window <= packed.length)
        memcpy(&window, packed.data + byte, sizeof window);
    else if (byte < packed.length)
        memcpy(&window, packed.data + byte, packed.length - byte);
    return (uint64_t)(window >> shift & (((unsigned __int128)1 << width) - 1));
}

/* ---- Runs of one number, alternating with packed numbers ---- */

typedef struct {
    Cursor in;
    unsigned width;
    uint64_t left; /* in this run */
    bool is_packed;
    Span packed;
    uint64_t next; /* the repeated number, or the index of a packed one */
} Runs;

static bool start_run(Runs *runs) {
    uint64_t header = cursor_varint(&runs->in), count = header >> 1;
    if (count == 0 || count > INT32_MAX) return cursor_spoil(&runs->in);
    runs->is_packed = header & 1;
    runs->left = runs->is_packed ? 8 * count : count;
    runs->next = runs->is_packed ? 0 : cursor_number(&runs->in, (runs->width + 7) / 8);
    if (runs->is_packed) {
        /* Some writers leave out the padding of the last run. */
        runs->packed = cursor_take(&runs->in, min_i64(count * runs->width, runs->in.left));
        if (runs->width) runs->left = 8 * runs->packed.length / runs->width;
    }
    return runs->left > 0 && !runs->in.bad;
}

/* False at the end, or at a number that is not below `limit`. */
static inline bool next_in_runs(Runs *runs, uint64_t limit, uint64_t *number) {
    if (runs->left == 0 && !start_run(runs)) return false;
    runs->left--;
    *number = runs->is_packed ? unpack(runs->packed, runs->next++, runs->width) : runs->next;
    return *number < limit;
}

bool decode_levels(uint8_t *out, size_t count, int max_level, Span in) {
    Runs runs = {.in = cursor_over(in), .width = 32 - __builtin_clz((unsigned)max_level)};
    uint64_t level;
    for (size_t i = 0; i < count; i++) {
        if (!next_in_runs(&runs, max_level + 1, &level)) return false;
        out[i] = (uint8_t)level;
    }
    return true;
}

static bool decode_dictionary(Cells *out, Cursor *in, const Cells *dictionary) {
    unsigned width = (unsigned)cursor_number(in, 1);
    Runs runs = {.in = *in, .width = width};
    uint64_t index;
    for (size_t i = 0; i < out->count; i++) {
        if (width > 32 || !next_in_runs(&runs, dictionary->count, &index)) return false;
        out->items[i] = dictionary->items[index];
    }
    return true;
}

static bool decode_bool_runs(Cells *out, Cursor *in) {
    Runs runs = {.in = cursor_over(cursor_take(in, cursor_number(in, 4))), .width = 1};
    uint64_t bit;
    for (size_t i = 0; i < out->count; i++) {
        if (!next_in_runs(&runs, 2, &bit)) return false;
        out->items[i].integer = (int64_t)bit;
    }
    return true;
}

/* ---- Values as they are ---- */

static int64_t widen_integer(const Leaf *leaf, uint64_t bits) {
    if (leaf->stored == STORED_INT64) return (int64_t)bits;
    return leaf->is_unsigned ? (int64_t)(uint32_t)bits : (int64_t)(int32_t)bits;
}

/* From the leaf's width in bytes. */
static Cell fixed_cell(const Leaf *leaf, const uint8_t *data) {
    if (leaf->column.kind == PARQUET_BYTES) return (Cell){.bytes = {data, leaf->width}};
    uint64_t bits = 0;
    memcpy(&bits, data, leaf->width);
    switch (leaf->column.bits) {
    case 16: return (Cell){.real = f16_to_float((uint16_t)bits)};
    case 32: return (Cell){.real = float_from_bits((uint32_t)bits)};
    case 64: return (Cell){.integer = (int64_t)bits}; /* which are the bits of `real` */
    default: return (Cell){.integer = widen_integer(leaf, bits)};
    }
}

static bool decode_plain(Cells *out, Cursor *in, const Leaf *leaf) {
    if (leaf->stored == STORED_BOOL) {
        Span packed = cursor_take(in, (out->count + 7) / 8);
        for (size_t i = 0; i < out->count && !in->bad; i++)
            out->items[i].integer = (int64_t)unpack(packed, i, 1);
    } else if (leaf->stored == STORED_BYTES) {
        for (size_t i = 0; i < out->count && !in->bad; i++)
            out->items[i].bytes = cursor_take(in, cursor_number(in, 4));
    } else {
        Span all = cursor_take(in, out->count * leaf->width);
        for (size_t i = 0; i < out->count && !in->bad; i++)
            out->items[i] = fixed_cell(leaf, all.data + i * leaf->width);
    }
    return !in->bad;
}

/* Every value's first byte, then every second byte, and so on. */
static bool decode_split(Cells *out, Cursor *in, const Leaf *leaf) {
    size_t length = out->count * leaf->width;
    if (leaf->width == 0 || in->left != length) return false;
    uint8_t *joined = vector_reserve(&out->rebuilt, length);
    for (size_t byte = 0; byte < leaf->width; byte++)
        for (size_t i = 0; i < out->count; i++)
            joined[i * leaf->width + byte] = in->at[byte * out->count + i];
    Cursor plain = cursor_over((Span){joined, length});
    return decode_plain(out, &plain, leaf);
}

/* ---- Differences ---- */

/* A first number, then blocks of differences. A block has its least difference, and is made of
 * miniblocks that each pack the rest in their own width. Sums wrap. */
static bool decode_deltas(Cell *out, size_t count, Cursor *in) {
    uint64_t block = cursor_varint(in), miniblocks = cursor_varint(in), total = cursor_varint(in);
    uint64_t value = (uint64_t)cursor_zigzag(in);
    if (total != count || block > INT32_MAX || miniblocks == 0) return false;
    uint64_t miniblock = block / miniblocks;
    if (miniblock == 0 || miniblock % 8 != 0) return false;

    out[0].integer = (int64_t)value;
    for (size_t done = 1; done < count && !in->bad;) {
        uint64_t least = (uint64_t)cursor_zigzag(in);
        Span widths = cursor_take(in, miniblocks);
        for (size_t m = 0; m < widths.length && done < count && !in->bad; m++) {
            unsigned width = widths.data[m];
            if (width > 64) return false;
            Span packed = cursor_take(in, miniblock / 8 * width);
            for (uint64_t i = 0; i < miniblock && done < count; i++) {
                value += least + unpack(packed, i, width);
                out[done++].integer = (int64_t)value;
            }
        }
    }
    return !in->bad;
}

static bool decode_delta_integers(Cells *out, Cursor *in, const Leaf *leaf) {
    if (!decode_deltas(out->items, out->count, in)) return false;
    for (size_t i = 0; i < out->count; i++)
        out->items[i].integer = widen_integer(leaf, (uint64_t)out->items[i].integer);
    return true;
}

/* All the lengths, then all the bytes. */
static bool decode_delta_lengths(Cells *out, Cursor *in) {
    if (!decode_deltas(out->items, out->count, in)) return false;
    for (size_t i = 0; i < out->count; i++) {
        Span bytes = cursor_take(in, (uint32_t)out->items[i].integer);
        out->items[i].bytes = bytes;
    }
    return !in->bad;
}

/* Each cell holds a suffix, and gains that many bytes of the value before it. */
static bool restore_prefixes(Cells *out, const Cell *prefixes, const Leaf *leaf) {
    size_t total = 0, length = 0;
    for (size_t i = 0; i < out->count; i++) {
        if ((uint32_t)prefixes[i].integer > length) return false;
        length = (uint32_t)prefixes[i].integer + out->items[i].bytes.length;
        total += length;
        if (total > PARQUET_MAX_PAGE_BYTES || (leaf->width && length != leaf->width)) return false;
    }
    uint8_t *at = vector_reserve(&out->rebuilt, total), *previous = at;
    for (size_t i = 0; i < out->count; i++) {
        Span suffix = out->items[i].bytes;
        size_t prefix = (uint32_t)prefixes[i].integer;
        memmove(at, previous, prefix);
        memcpy(at + prefix, suffix.data, suffix.length);
        length = prefix + suffix.length;
        out->items[i] = leaf->width ? fixed_cell(leaf, at) : (Cell){.bytes = {at, length}};
        previous = at;
        at += length;
    }
    return true;
}

static bool decode_delta_prefixes(Cells *out, Cursor *in, const Leaf *leaf) {
    Cell *prefixes = NEW_ARRAY(Cell, out->count);
    bool ok = decode_deltas(prefixes, out->count, in) && decode_delta_lengths(out, in) &&
              restore_prefixes(out, prefixes, leaf);
    free(prefixes);
    return ok;
}

bool encoding_is_known(int64_t encoding) {
    return encoding == ENCODING_PLAIN || encoding == ENCODING_OLD_DICTIONARY ||
           encoding == ENCODING_RLE || (encoding >= ENCODING_DELTA && encoding <= ENCODING_SPLIT);
}

bool decode_values(Cells *out, size_t count, const Leaf *leaf, int64_t encoding, Span bytes,
                   const Cells *dictionary) {
    vector_reserve(out, count);
    out->count = count;
    if (count == 0) return true;
    Cursor in = cursor_over(bytes);
    switch (encoding) {
    case ENCODING_PLAIN: return decode_plain(out, &in, leaf);
    case ENCODING_OLD_DICTIONARY:
    case ENCODING_DICTIONARY: return decode_dictionary(out, &in, dictionary);
    case ENCODING_RLE: return leaf->stored == STORED_BOOL && decode_bool_runs(out, &in);
    case ENCODING_DELTA:
        return leaf->column.kind == PARQUET_INTEGER && decode_delta_integers(out, &in, leaf);
    case ENCODING_DELTA_LENGTH:
        return leaf->stored == STORED_BYTES && decode_delta_lengths(out, &in);
    case ENCODING_DELTA_PREFIX:
        return leaf->stored >= STORED_BYTES && decode_delta_prefixes(out, &in, leaf);
    case ENCODING_SPLIT: return decode_split(out, &in, leaf);
    default: return false;
    }
}
