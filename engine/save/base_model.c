#include "engine/save/base_model.h"

#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "base/log.h"
#include "models/decoder/decoder.h"

enum { SAMPLED_VALUES = 1024, COMPARED_AT_ONCE = 1 << 20, MISSING_LISTED = 5 };

static bool is_tied(const Json *config) {
    return json_get_bool(config, "tie_word_embeddings", false);
}

static const StoredTensor *find_stored(const BaseModel *base, const char *name, bool tied) {
    const StoredTensor *found = safetensors_find(&base->files, name);
    /* A model saved without its head has no prefix, and of two tied names either may be kept. */
    if (!found && strncmp(name, "model.", 6) == 0) found = safetensors_find(&base->files, name + 6);
    if (!found && tied && strcmp(name, DECODER_EMBEDDING) == 0)
        found = safetensors_find(&base->files, DECODER_HEAD);
    return found;
}

const StoredTensor *base_model_tensor(const BaseModel *base, const Param *param) {
    return find_stored(base, param->name, is_tied(base->model->config));
}

static bool compare_stored(const StoredTensor *a, const StoredTensor *b, bool *same, Error *err) {
    float *left = NEW_ARRAY(float, 2 * COMPARED_AT_ONCE), *right = left + COMPARED_AT_ONCE;
    bool ok = true;
    *same = a->is_float && b->is_float && a->count == b->count;
    for (int64_t first = 0; ok && *same && first < a->count; first += COMPARED_AT_ONCE) {
        int64_t count = min_i64(a->count - first, COMPARED_AT_ONCE);
        ok = safetensors_read(left, DTYPE_F32, a, first, count, err) &&
             safetensors_read(right, DTYPE_F32, b, first, count, err);
        *same = memcmp(left, right, (size_t)count * sizeof *left) == 0;
    }
    free(left);
    return ok;
}

/* Merging an adapter can leave a head of its own under a config that still says "tied". As in
 * transformers, the weights win. */
static bool settle_tying(const BaseModel *base, Json *config, Error *err) {
    const StoredTensor *embedding = find_stored(base, DECODER_EMBEDDING, false);
    const StoredTensor *head = find_stored(base, DECODER_HEAD, false);
    bool same = true;
    if (is_tied(config) && embedding && head && !compare_stored(embedding, head, &same, err))
        return false;
    if (!same)
        log_note("config.json ties " DECODER_HEAD " to the embedding, but the stored ones differ: "
                 "they are trained and saved apart");
    json_set_bool(config, "tie_word_embeddings", is_tied(config) && same);
    return true;
}

static bool check_stored(const BaseModel *base, const Param *param, const StoredTensor *stored,
                         Error *err) {
    if (!stored->is_float)
        return refuse(err, "%s: %s is not BF16, F16 or F32; use the unquantised model",
                      stored->path, stored->name);
    int64_t rows = param->kind == PARAM_TOKEN_ROWS ? base->stored_vocab : param->rows;
    int dims = param_is_vector(param) ? 1 : 2;
    if (stored->dims == dims && stored->shape[dims - 1] == param->cols &&
        stored->count == rows * param->cols)
        return true;
    return refuse(err,
                  "%s: %s is %" PRId64 " x %" PRId64 ", but config.json implies %" PRId64
                  " x %" PRId64 ": the two are not of one model",
                  stored->path, stored->name, stored->dims > 1 ? stored->shape[0] : 1,
                  stored->dims ? stored->shape[stored->dims - 1] : 1, rows, param->cols);
}

static bool check_none_missing(const BaseModel *base, Error *err) {
    Buffer names = {0};
    int missing = 0;
    for (ParamRef at = {0}; model_next_param(base->model, &at);)
        if (!base_model_tensor(base, at.param) && ++missing <= MISSING_LISTED)
            buffer_printf(&names, "%s%s", missing > 1 ? ", " : "", at.param->name);
    if (missing > MISSING_LISTED) buffer_printf(&names, " and %d more", missing - MISSING_LISTED);
    bool only_head = strcmp(buffer_text(&names), DECODER_HEAD) == 0;
    bool ok = !missing || refuse(err, "%s: the weights lack %s: %s", base->dir, names.data,
                                 only_head ? "if the head is the embedding, set "
                                             "tie_word_embeddings in config.json"
                                           : "they and config.json are not of one model");
    buffer_free(&names);
    return ok;
}

static void warn_of_unused(const BaseModel *base) {
    bool *used = NEW_ARRAY(bool, base->files.tensors.count);
    for (ParamRef at = {0}; model_next_param(base->model, &at);)
        used[base_model_tensor(base, at.param) - base->files.tensors.items] = true;
    const char *example = NULL;
    int unused = 0;
    for (size_t i = 0; i < base->files.tensors.count; i++) {
        const char *name = base->files.tensors.items[i].name;
        if (used[i] || strcmp(name, DECODER_HEAD) == 0 || strstr(name, "inv_freq")) continue;
        example = name;
        unused++;
    }
    if (example)
        log_warning("%d stored tensors, such as %s, are not part of the model that config.json "
                    "describes; they are left out",
                    unused, example);
    free(used);
}

static bool check_weights(BaseModel *base, Error *err) {
    if (!check_none_missing(base, err)) return false;
    for (ParamRef at = {0}; model_next_param(base->model, &at);) {
        const StoredTensor *stored = base_model_tensor(base, at.param);
        float sample[SAMPLED_VALUES];
        int64_t count = min_i64(stored->count, SAMPLED_VALUES);
        if (!check_stored(base, at.param, stored, err) ||
            !safetensors_read(sample, DTYPE_F32, stored, (stored->count - count) / 2, count, err))
            return false;
        base->fingerprint = hash_bytes(sample, (size_t)count * sizeof *sample, base->fingerprint);
        if (at.param->kind == PARAM_MATRIX) base->dtype = stored->dtype;
    }
    warn_of_unused(base);
    return true;
}

static bool open_text(BaseModel *base, Json *model_config, const char *choice, time_t now,
                      Error *err) {
    if (!tokenizer_exists(base->dir))
        return !choice || refuse(err, "chat_template is set, but %s has no tokenizer", base->dir);
    base->tokenizer = tokenizer_load(base->dir, err);
    if (!base->tokenizer) return false;
    int32_t before = tokenizer_size(base->tokenizer);
    base->chat_is_chosen = choice != NULL;
    if (!chat_load(base->dir, choice, base->tokenizer, now, &base->chat, err)) return false;

    int32_t after = tokenizer_size(base->tokenizer);
    if (after > before && after > base->stored_vocab) {
        log_note("The vocabulary grows from %d to %d for the template's markers",
                 base->stored_vocab, after);
        json_set_int(model_config, "vocab_size", after);
    }
    return true;
}

static bool open_generation_config(BaseModel *base, const Json *model_config, Error *err) {
    if (dir_has_file(base->dir, "generation_config.json"))
        base->generation_config = json_read_object_in(base->dir, "generation_config.json", err);
    else
        base->generation_config = json_object_new_object();
    if (!base->generation_config) return false;
    static const char *const keys[] = {"bos_token_id", "eos_token_id", "pad_token_id"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!json_get(base->generation_config, keys[i]) && json_get(model_config, keys[i]))
            json_set(base->generation_config, keys[i], json_copy(json_get(model_config, keys[i])));
    return true;
}

static bool create_model(BaseModel *base, Json *config, Error *err) {
    model_free(base->model);
    base->model = decoder_create(config, err);
    return base->model || error_at(err, "%s/config.json", base->dir);
}

static bool open_parts(BaseModel *base, Json *json, const Config *config, bool with_weights,
                       time_t now, Error *err) {
    base->fingerprint = hash_text(json_compact(json), 0);
    /* Made once to refuse a foreign model first, and again when tying and vocabulary are known. */
    if (!create_model(base, json, err)) return false;
    base->stored_vocab = base->model->vocab_size;
    return open_generation_config(base, json, err) &&
           (!with_weights || safetensors_open_model(&base->files, base->dir, err)) &&
           open_text(base, json, config->chat_template, now, err) &&
           settle_tying(base, json, err) && create_model(base, json, err) &&
           (!with_weights || check_weights(base, err));
}

bool base_model_open(BaseModel *base, const char *name_or_path, const Config *config, HubNeed need,
                     time_t now, Error *err) {
    *base = (BaseModel){.dtype = DTYPE_BF16};
    if (!name_or_path) return refuse(err, "model_name_or_path is not set: name a folder or hub id");
    if (config->random_weights && need == HUB_WEIGHTS) need = HUB_TOKENIZER;
    base->dir = hub_resolve_model(name_or_path, config->model_revision, need, err);
    Json *json = base->dir ? json_read_object_in(base->dir, "config.json", err) : NULL;
    bool ok = json && open_parts(base, json, config, need == HUB_WEIGHTS, now, err);
    json_object_put(json);
    return ok;
}

void base_model_free(BaseModel *base) {
    safetensors_close(&base->files);
    json_object_put(base->generation_config);
    if (base->chat) chat_free(base->chat);
    if (base->tokenizer) tokenizer_free(base->tokenizer);
    model_free(base->model);
    free(base->dir);
}

static void add_stop_id(Json *ids, int64_t id) {
    for (size_t i = 0; i < json_length(ids); i++)
        if (json_object_get_int64(json_object_array_get_idx(ids, i)) == id) return;
    json_object_array_add(ids, json_object_new_int64(id));
}

Json *base_model_stop_ids(const BaseModel *base, bool with_turn_ends) {
    Json *own = json_get(base->generation_config, "eos_token_id");
    Json *ids = json_length(own) ? json_copy(own) : json_object_new_array();
    if (json_is_number(own)) add_stop_id(ids, json_object_get_int64(own));
    const TokenIds *turn_ends = with_turn_ends && base->chat ? chat_turn_ends(base->chat) : NULL;
    for (size_t i = 0; turn_ends && i < turn_ends->count; i++)
        add_stop_id(ids, turn_ends->items[i]);
    return ids;
}
