#include "engine/save/load.h"

#include <math.h>

#include "base/hash.h"
#include "base/log.h"

enum { ROWS_SAMPLED = 2048 };

/* Llama 3's base model keeps its chat markers at 1e-21, where a norm's gradient explodes. */
#define UNTRAINED_BELOW 1e-3 /* of the typical row's size */
#define MARKER_NOISE 0.1     /* of the typical value: enough to tell markers apart */

static uint64_t weight_key(uint64_t seed, const Param *param) {
    return hash_text(param->name, random_at(seed, RANDOM_WEIGHTS));
}

/* Uniform, with a deviation of 1. */
static float noise(uint64_t key, int64_t index) {
    return (float)(int32_t)random_at(key, (uint64_t)index) * (1.7320508F / 2147483648.0F);
}

static void put_random(Store *store, ParamRef at, uint64_t seed, float *values) {
    uint64_t key = weight_key(seed, at.param);
    for (Piece piece = {.at = at}; piece_next(&piece);) {
        for (int64_t i = 0; i < piece.count; i++)
            values[i] = param_is_vector(at.param)
                            ? (float)(at.param->kind == PARAM_NORM)
                            : store->model->init_std * noise(key, piece.first + i);
        store_put(store, PLANE_WEIGHT, piece, values, DTYPE_F32);
    }
}

static bool put_stored(Store *store, ParamRef at, const StoredTensor *stored, void *values,
                       Error *err) {
    for (Piece piece = {.at = at}; piece_next(&piece) && piece.first < stored->count;) {
        piece.count = min_i64(piece.count, stored->count - piece.first);
        if (!safetensors_read(values, stored->dtype, stored, piece.first, piece.count, err))
            return false;
        store_put(store, PLANE_WEIGHT, piece, values, stored->dtype);
    }
    return true;
}

static Piece token_row(ParamRef table, int64_t token) {
    return (Piece){table, token * table.param->cols, table.param->cols};
}

/* Reads a token's row and returns the root of its mean square. */
static double get_row(const Store *store, ParamRef table, int64_t token, float *row) {
    store_get(store, PLANE_WEIGHT, token_row(table, token), row, DTYPE_F32);
    double squares = 0;
    for (int64_t i = 0; i < table.param->cols; i++) squares += (double)row[i] * row[i];
    return sqrt(squares / (double)table.param->cols);
}

/* Fills `mean` with the mean of a sample of the stored rows, and returns their typical size. */
static double sample_rows(const Store *store, ParamRef table, int64_t stored_rows, float *mean) {
    int64_t samples = min_i64(stored_rows, ROWS_SAMPLED), cols = table.param->cols;
    float *row = NEW_ARRAY(float, cols);
    double size = 0;
    for (int64_t i = 0; i < cols; i++) mean[i] = 0;
    for (int64_t sample = 0; sample < samples; sample++) {
        size += get_row(store, table, sample * stored_rows / samples, row) / (double)samples;
        for (int64_t i = 0; i < cols; i++) mean[i] += row[i] / (float)samples;
    }
    free(row);
    return size;
}

/* A marker whose embedding is untrained has a useless row in the head too, though not a small one:
 * it was only ever pushed away. So the embedding, which comes first, decides for both. */
static void start_markers(Store *store, const BaseModel *base, const TokenIds *markers,
                          uint64_t seed) {
    const Model *model = store->model;
    TokenIds fresh = {0};
    for (int32_t id = base->stored_vocab; id < model->vocab_size; id++) vector_push(&fresh, id);
    float *mean = NEW_ARRAY(float, 2 * model->width), *row = mean + model->width;

    for (ParamRef at = {0}; model_next_param(model, &at) && (markers || fresh.count);) {
        if (at.param->kind != PARAM_TOKEN_ROWS) continue;
        double size = sample_rows(store, at, base->stored_vocab, mean);
        for (size_t i = 0; markers && i < markers->count; i++)
            if (markers->items[i] < base->stored_vocab &&
                get_row(store, at, markers->items[i], row) < UNTRAINED_BELOW * size)
                vector_push(&fresh, markers->items[i]);
        markers = NULL;
        for (size_t i = 0; i < fresh.count; i++) {
            Piece piece = token_row(at, fresh.items[i]);
            for (int64_t j = 0; j < piece.count; j++)
                row[j] = mean[j] + (float)(MARKER_NOISE * size) *
                                       noise(weight_key(seed, at.param), piece.first + j);
            store_put(store, PLANE_WEIGHT, piece, row, DTYPE_F32);
        }
    }
    for (size_t i = 0; i < fresh.count; i++) {
        const char *token = tokenizer_token(base->tokenizer, fresh.items[i]);
        log_note("The base model never trained %s: it starts near the mean token",
                 token ? token : "an id");
    }
    free(mean);
    free(fresh.items);
}

bool load_base_weights(Store *store, const BaseModel *base, const TokenIds *markers, uint64_t seed,
                       Error *err) {
    float *values = NEW_ARRAY(float, PIECE_MAX);
    bool ok = true;
    for (ParamRef at = {0}; ok && model_next_param(store->model, &at);) {
        const StoredTensor *stored = base_model_tensor(base, at.param);
        log_status("Loading %s", at.param->name);
        if (stored)
            ok = put_stored(store, at, stored, values, err);
        else
            put_random(store, at, seed, values);
    }
    log_status_clear();
    free(values);
    if (ok) start_markers(store, base, markers && markers->count ? markers : NULL, seed);
    return ok;
}
