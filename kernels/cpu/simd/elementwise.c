/* Conversion, dropout and dequantisation: one pass each, with no sums across elements. */
#include "kernels/cpu/simd/dropout.h"
#include "kernels/cpu/simd/level.h"

/* Rows are cut into runs, because a whole layer's gradient may come as one row. */
enum { RUN = 4096 };

typedef struct {
    Tensor out, x;
    float scale;
    WriteMode mode;
    Dropout dropout;
} Copy;

static void copy_run(const Copy *op, int64_t row, Range cols) {
    Row out = row_of(op->out, row), x = row_of(op->x, row);
    RowDropout rule = row_dropout(&op->dropout, row);
    bool accumulates = op->mode == ACCUMULATE;
    float scale = op->scale;
    for (int64_t i = cols.first; i < cols.end; i += LANES) {
        Vec value = vec_dropout(rule, row_load(x, i) * scale, i);
        row_store(out, i, accumulates ? row_load(out, i) + value : value);
    }
}

static void copy_runs(const void *job, Range runs) {
    const Copy *op = job;
    int64_t row_runs = ceil_div(op->x.cols, RUN);
    for (int64_t run = runs.first; run < runs.end; run++) {
        int64_t first = run % row_runs * RUN;
        copy_run(op, run / row_runs, (Range){first, min_i64(first + RUN, op->x.cols)});
    }
}

static void copy(Device *dev, const Copy *op) {
    cpu_for(cpu_of(dev), op->x.rows * ceil_div(op->x.cols, RUN), min_i64(op->x.cols, RUN),
            copy_runs, op);
}

void cpu_dropout(Device *dev, const Dropout *op, Tensor out, Tensor x, WriteMode mode) {
    copy(dev, &(Copy){out, x, 1, mode, *op});
}

void cpu_convert(Device *dev, Tensor out, Tensor x, float scale, WriteMode mode) {
    copy(dev, &(Copy){out, x, scale, .mode = mode});
}

typedef struct {
    Row out;
    Nf4Parts w;
    int64_t first; /* the value of w that `out` starts with */
} Dequantize;

/* The levels of LANES codes. */
INLINE Vec levels_at(const uint8_t *codes) {
#if LANES == 16
    __m128i bytes = _mm_loadl_epi64((const __m128i *)codes);
    __m128i nibbles = _mm_unpacklo_epi8(_mm_srli_epi16(bytes, 4), bytes);
    return _mm512_permutexvar_ps(_mm512_cvtepu8_epi32(nibbles), vec_load(nf4_levels));
#elif LANES == 8
    uint32_t word;
    memcpy(&word, codes, sizeof word);
    Bits nibbles = ((Bits){0} + word) >> (Bits){4, 0, 12, 8, 20, 16, 28, 24};
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(vec_load(nf4_levels), (__m256i)nibbles),
                            _mm256_permutevar8x32_ps(vec_load(nf4_levels + 8), (__m256i)nibbles),
                            (Vec)(nibbles << 28));
#else
    return (Vec){nf4_levels[codes[0] >> 4], nf4_levels[codes[0] & 15], nf4_levels[codes[1] >> 4],
                 nf4_levels[codes[1] & 15]};
#endif
}

static void dequantize_blocks(const void *job, Range blocks) {
    const Dequantize op = *(const Dequantize *)job;
    int64_t first_block = op.first / NF4_BLOCK;
    for (int64_t block = first_block + blocks.first; block < first_block + blocks.end; block++) {
        float scale = nf4_scale(&op.w, block);
        int64_t at = max_i64(block * NF4_BLOCK, op.first);
        int64_t count = min_i64((block + 1) * NF4_BLOCK, op.first + op.out.count) - at;
        Row out = row_part(op.out, at - op.first, count);
        if (count == NF4_BLOCK) {
            UNROLL for (int64_t i = 0; i < NF4_BLOCK; i += LANES)
                row_store(out, i, levels_at(op.w.codes + (at + i) / 2) * scale);
        } else {
            float levels[NF4_BLOCK];
            for (int64_t i = 0; i < count; i++) levels[i] = nf4_levels[nf4_code(&op.w, at + i)];
            row_scale(out, row_of_floats(levels, count), scale);
        }
    }
}

void cpu_nf4_dequantize(Device *dev, Tensor out, Nf4 w, int64_t first_row) {
    Dequantize op = {row_part(row_of(out, 0), 0, tensor_count(out)), nf4_parts(w),
                     first_row * w.cols};
    int64_t blocks = ceil_div(op.first + op.out.count, NF4_BLOCK) - op.first / NF4_BLOCK;
    cpu_for(cpu_of(dev), blocks, NF4_BLOCK, dequantize_blocks, &op);
}
