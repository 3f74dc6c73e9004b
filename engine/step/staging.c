#include "engine/step/staging.h"

typedef struct {
    int64_t sequences, tokens, targets, embedded;
} Counts;

static int64_t words_needed(Counts n) {
    return 2 * n.sequences + 2 * (n.sequences + 1) + 2 * (n.tokens + n.targets + n.embedded);
}

static Tensor take(Tensor *rest, int64_t words) {
    Tensor taken = tensor_cols(*rest, 0, words);
    *rest = tensor_cols(*rest, words, rest->cols - words);
    return taken;
}

/* The host's and the device's buffers are carved alike. */
static Batch carve(Tensor buffer, Counts n) {
    Batch batch = {0};
    batch.dropout_keys =
        tensor_view(take(&buffer, 2 * n.sequences).data, DTYPE_U64, 1, n.sequences);
    batch.offsets = take(&buffer, n.sequences + 1);
    batch.key_offsets = take(&buffer, n.sequences + 1);
    batch.tokens = take(&buffer, n.tokens);
    batch.positions = take(&buffer, n.tokens);
    batch.target_rows = take(&buffer, n.targets);
    batch.targets = take(&buffer, n.targets);
    batch.embedding_rows = take(&buffer, n.embedded);
    batch.embedding_tokens = take(&buffer, n.embedded);
    return batch;
}

void staging_init(Staging *s, const Model *model, Device *dev, const Layout *layout, Arena *pools) {
    int64_t n = layout->tokens, words = words_needed((Counts){n, n, n, n});
    *s = (Staging){.dev = dev, .capacity = n, .padding_id = model->padding_id};
    s->on_device = arena_tensor(&pools[POOL_ACTIVATIONS], DTYPE_I32, 1, words);
    s->sort_keys = arena_tensor(&pools[POOL_PINNED], DTYPE_U64, 1, n).data;
    for (int turn = 0; turn < 2; turn++) {
        s->pinned[turn] = arena_tensor(&pools[POOL_PINNED], DTYPE_I32, 1, words);
        s->copied[turn] = event_create(dev);
        event_record(dev, s->copied[turn], STREAM_COMPUTE);
    }
}

void staging_free(Staging *s) {
    for (int turn = 0; turn < 2; turn++) event_free(s->dev, s->copied[turn]);
}

/* The token that row i of a sequence is to predict, or a negative number. */
static int32_t target_of(const Sequence *sequence, int32_t i) {
    bool is_last = i + 1 == sequence->length;
    if (!sequence->labels) return is_last ? 0 : -1;
    return is_last ? -1 : sequence->labels[i + 1];
}

static Counts count_batch(const Staging *s, const Sequence *sequences, size_t count) {
    Counts n = {.sequences = (int64_t)count};
    for (const Sequence *sequence = sequences; sequence < sequences + count; sequence++) {
        n.tokens += sequence->length;
        for (int32_t i = 0; i < sequence->length; i++) {
            n.targets += target_of(sequence, i) >= 0;
            n.embedded += sequence->ids[i] != s->padding_id;
        }
    }
    return n;
}

static int32_t *words(Tensor tensor) {
    return tensor.data;
}

static void fill_sequences(const Batch *batch, const Sequence *sequences, size_t count) {
    int32_t row = 0, target = 0;
    words(batch->offsets)[0] = words(batch->key_offsets)[0] = 0;
    for (size_t s = 0; s < count; s++) {
        const Sequence *sequence = &sequences[s];
        for (int32_t i = 0; i < sequence->length; i++, row++) {
            words(batch->tokens)[row] = sequence->ids[i];
            words(batch->positions)[row] = sequence->cached + i;
            if (target_of(sequence, i) < 0) continue;
            words(batch->target_rows)[target] = row;
            words(batch->targets)[target++] = target_of(sequence, i);
        }
        words(batch->offsets)[s + 1] = row;
        words(batch->key_offsets)[s + 1] = row + sequence->cached;
        ((uint64_t *)batch->dropout_keys.data)[s] = sequence->dropout_key;
    }
}

static int compare_keys(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static void fill_embedding_order(const Staging *s, const Batch *batch) {
    size_t count = 0;
    for (int64_t row = 0; row < batch->tokens.cols; row++) {
        int32_t token = words(batch->tokens)[row];
        if (token != s->padding_id) s->sort_keys[count++] = (uint64_t)token << 32 | (uint64_t)row;
    }
    qsort(s->sort_keys, count, sizeof *s->sort_keys, compare_keys);
    for (size_t i = 0; i < count; i++) {
        words(batch->embedding_tokens)[i] = (int32_t)(s->sort_keys[i] >> 32);
        words(batch->embedding_rows)[i] = (int32_t)s->sort_keys[i];
    }
}

Batch staging_upload(Staging *s, const Sequence *sequences, size_t count) {
    Counts n = count_batch(s, sequences, count);
    assert(n.tokens <= s->capacity);
    s->turn ^= 1;
    event_sync(s->dev, s->copied[s->turn]);
    Batch on_host = carve(s->pinned[s->turn], n);
    fill_sequences(&on_host, sequences, count);
    fill_embedding_order(s, &on_host);
    device_copy(s->dev, STREAM_COMPUTE, s->on_device.data, s->pinned[s->turn].data,
                (size_t)words_needed(n) * sizeof(int32_t));
    event_record(s->dev, s->copied[s->turn], STREAM_COMPUTE);

    Batch batch = carve(s->on_device, n);
    for (const Sequence *sequence = sequences; sequence < sequences + count; sequence++) {
        batch.longest = (int)max_i64(batch.longest, sequence->length);
        batch.longest_keys = (int)max_i64(batch.longest_keys, sequence->cached + sequence->length);
    }
    return batch;
}

Batch staging_largest(const Staging *s, int64_t tokens) {
    Batch batch = carve(s->on_device, (Counts){1, tokens, tokens, tokens});
    batch.longest = batch.longest_keys = (int)tokens;
    return batch;
}
