#include "kernels/formats/nf4.h"

#include <string.h>

#include "base/alloc.h"
#include "base/threads.h"

const float nf4_levels[NF4_LEVELS] = NF4_LEVEL_VALUES;

float nf4_scale(const Nf4Parts *w, int64_t block) {
    if (!w->scale_codes) return w->scales[block];
    /* Two roundings, as in bitsandbytes: a compiler must not fuse them. */
    volatile float centred =
        dynamic8_values(DYNAMIC8_SIGNED)[w->scale_codes[block]] * w->scales[block / NF4_GROUP];
    return centred + *w->mean;
}

static float largest_size(const float *values, int64_t count) {
    float largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = fabsf(values[i]) > largest ? fabsf(values[i]) : largest;
    return largest;
}

static float inverse_of(float scale) {
    return 1 / fmaxf(scale, 1e-38F);
}

/* Counts the midpoints below each value, in loops that compilers turn into vector code. */
static void encode_block(uint8_t *codes, const float values[NF4_BLOCK], float scale,
                         int64_t count) {
    float inverse = inverse_of(scale);
    int32_t levels[NF4_BLOCK] = {0};
    for (int level = 1; level < NF4_LEVELS; level++) {
        float midpoint = (nf4_levels[level - 1] + nf4_levels[level]) / 2;
        for (int i = 0; i < NF4_BLOCK; i++) levels[i] += values[i] * inverse > midpoint;
    }
    for (int64_t i = 0; i < count; i += 2) codes[i / 2] = (uint8_t)(levels[i] << 4 | levels[i + 1]);
}

typedef struct {
    Tensor values;
    uint8_t *codes;
    float *scales;
} Job;

static void encode_group(void *context, int64_t group, int thread) {
    const Job *job = context;
    (void)thread;
    int64_t end = min_i64((group + 1) * NF4_GROUP * NF4_BLOCK, tensor_count(job->values));
    for (int64_t at = group * NF4_GROUP * NF4_BLOCK; at < end; at += NF4_BLOCK) {
        int64_t count = min_i64(NF4_BLOCK, end - at);
        float block[NF4_BLOCK] = {0};
        dtype_convert(block, DTYPE_F32, tensor_at(job->values, 0, at), job->values.dtype, count);
        float scale = job->scales[at / NF4_BLOCK] = largest_size(block, NF4_BLOCK);
        encode_block(job->codes + at / 2, block, scale, count);
    }
}

/* Takes the mean off `scales` in place. */
static void encode_scales(const Nf4Parts *w, float *scales, int64_t blocks) {
    double sum = 0;
    for (int64_t i = 0; i < blocks; i++) sum += scales[i];
    *w->mean = (float)(sum / (double)max_i64(blocks, 1));
    for (int64_t i = 0; i < blocks; i++) scales[i] -= *w->mean;

    const float *table = dynamic8_values(DYNAMIC8_SIGNED);
    for (int64_t first = 0; first < blocks; first += NF4_GROUP) {
        int64_t count = min_i64(NF4_GROUP, blocks - first);
        w->scales[first / NF4_GROUP] = largest_size(scales + first, count);
        float inverse = inverse_of(w->scales[first / NF4_GROUP]);
        for (int64_t i = first; i < first + count; i++)
            w->scale_codes[i] = dynamic8_nearest(table, scales[i] * inverse);
    }
}

void nf4_quantize(Nf4 w, Tensor values, ThreadPool *pool) {
    assert(tensor_is_dense(values) && tensor_count(values) == w.rows * w.cols);
    Nf4Parts parts = nf4_parts(w);
    int64_t count = tensor_count(values), blocks = ceil_div(count, NF4_BLOCK);
    memset(parts.codes + count / 2, 0, nf4_bytes(w) - (size_t)(count / 2)); /* for the padding */

    Job job = {values, parts.codes, w.double_quant ? NEW_ARRAY(float, blocks + 1) : parts.scales};
    int64_t groups = ceil_div(blocks, NF4_GROUP);
    if (pool) pool_run(pool, groups, encode_group, &job);
    for (int64_t group = 0; !pool && group < groups; group++) encode_group(&job, group, 0);
    if (!w.double_quant) return;
    encode_scales(&parts, job.scales, blocks);
    free(job.scales);
}
