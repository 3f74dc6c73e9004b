/* State is stored by the base model's tensor name and element range, never by rank or fused layout,
 * so that any later layout can read it. */
#include "engine/save/checkpoint.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"

#define CHECKPOINT_PREFIX "checkpoint-"
#define STATE_FOLDER "resume/"
#define STATE_FILE STATE_FOLDER "state-00000.safetensors"

static const char *const plane_names[] = {
    [PLANE_WEIGHT] = "master", [PLANE_M] = "exp_avg", [PLANE_V] = "exp_avg_sq"};

char *checkpoint_path(const char *output_dir, int64_t step) {
    char *name = xformat(CHECKPOINT_PREFIX "%" PRId64, step), *path = path_join(output_dir, name);
    free(name);
    return path;
}

static int newest_first(const void *a, const void *b) {
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left < right) - (left > right);
}

Steps checkpoint_list(const char *output_dir) {
    Steps steps = {0};
    Strings names = {0};
    Error ignored;
    dir_list(output_dir, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        if (strncmp(names.items[i], CHECKPOINT_PREFIX, strlen(CHECKPOINT_PREFIX)) != 0) continue;
        const char *digits = names.items[i] + strlen(CHECKPOINT_PREFIX);
        if (*digits > '0' && !digits[strspn(digits, "0123456789")])
            vector_push(&steps, strtoll(digits, NULL, 10));
    }
    strings_free(&names);
    if (steps.count) qsort(steps.items, steps.count, sizeof *steps.items, newest_first);
    return steps;
}

static char *range_name(const Param *param, Plane plane, int64_t first) {
    return xformat("%s/%s@%" PRId64, param->name, plane_names[plane], param_start(param) + first);
}

int64_t checkpoint_bytes(const Model *model, DType save_dtype) {
    int64_t trained = model_trained_parameters(model);
    int64_t exported =
        model->adaptation->lora && !gr00t_setup(model) ? trained : model_parameters(model);
    return exported * (int64_t)dtype_size(save_dtype) +
           trained * (int64_t)(PLANE_COUNT * sizeof(float));
}

static bool next_trained(const Model *model, ParamRef *at) {
    while (model_next_param(model, at))
        if (at->param->bank == BANK_TRAINED) return true;
    return false;
}

static bool write_state(Save *save, const StoreSource *source, Error *err) {
    const Model *model = source->store->rig->model;
    FileWriter *writer = save_open(save, STATE_FILE, err);
    if (!writer) return false;
    SafetensorsHeader header = {0};
    for (ParamRef at = {0}; next_trained(model, &at);) {
        for (Plane plane = 0; plane < PLANE_COUNT; plane++) {
            char *name = range_name(at.param, plane, 0);
            safetensors_declare(&header, name, DTYPE_F32, 1, (int64_t[]){param_count(at.param)});
            free(name);
        }
    }
    safetensors_write_header(writer, &header);

    float *values = NEW_ARRAY(float, SPAN_MAX);
    for (ParamRef at = {0}; next_trained(model, &at);) {
        log_status("Saving the state of %s", at.param->name);
        for (Plane plane = 0; plane < PLANE_COUNT; plane++) {
            for (Span rest = span_of_param(at), piece; span_take(&rest, &piece);) {
                store_get(source->store, source->cluster, plane, piece, values, DTYPE_F32);
                writer_write(writer, values, (size_t)piece.count * sizeof *values);
            }
        }
    }
    log_status_clear();
    free(values);
    return save_close(save, STATE_FILE, writer, err);
}

bool checkpoint_remove(const char *dir, Error *err) {
    return manifest_withdraw(dir, err) && tree_remove(dir, err);
}

bool checkpoint_save(const char *dir, const Export *export, Json *record, Error *err) {
    Save save = save_begin(dir);
    bool ok = checkpoint_remove(dir, err) && export_model(&save, export, err) &&
              write_state(&save, export->source, err);
    if (save_commit(&save, ok, record, err)) return true;
    Error ignored; /* If the disk is full, leave it no fuller. */
    checkpoint_remove(dir, &ignored);
    return false;
}

static bool open_state(TensorFiles *files, const char *dir, const Json *manifest, Error *err) {
    Json *listed = json_get(manifest, "files");
    bool ok = true;
    for (size_t i = 0; ok && i < json_length(listed); i++) {
        const char *name = json_get_string(json_object_array_get_idx(listed, i), "name", "");
        if (strncmp(name, STATE_FOLDER, strlen(STATE_FOLDER)) != 0) continue;
        char *path = path_join(dir, name);
        ok = safetensors_open(files, path, err);
        free(path);
    }
    return ok;
}

/* A tensor's ranges follow each other: each is named by where the one before it ends. */
static bool read_values(float *values, const TensorFiles *files, Plane plane, const Param *param,
                        int64_t first, int64_t end, Error *err) {
    for (int64_t start = 0; start < end;) {
        char *name = range_name(param, plane, start);
        const StoredTensor *range = safetensors_find(files, name);
        free(name);
        if (!range || !range->is_float || range->count < 1 ||
            start + range->count > param_count(param))
            return refuse(err, "it does not hold this model's %s", param->name);
        int64_t from = max_i64(start, first), to = min_i64(start + range->count, end);
        if (from < to && !safetensors_read(values + (from - first), DTYPE_F32, range, from - start,
                                           to - from, err))
            return false;
        start += range->count;
    }
    return true;
}

/* A bank is restored in its own order, since a block of 8-bit moments may span two tensors. */
static bool read_span(float *values, const TensorFiles *files, const Model *model, Plane plane,
                      Span span, Error *err) {
    memset(values, 0, (size_t)span.count * sizeof *values);
    for (ParamRef at = {span.unit, NULL}; next_trained(model, &at) && at.unit == span.unit;) {
        Span part = span_overlap(span, span_of_param(at));
        int64_t first = part.first - at.param->offset;
        if (part.count && !read_values(values + (part.first - span.first), files, plane, at.param,
                                       first, first + part.count, err))
            return false;
    }
    return true;
}

bool checkpoint_restore(Store *store, const Cluster *cluster, const char *dir, const Json *manifest,
                        Error *err) {
    const Model *model = store->rig->model;
    TensorFiles files = {0};
    float *values = NEW_ARRAY(float, SPAN_MAX);
    bool reads = cluster->rank == 0, ok = !reads || open_state(&files, dir, manifest, err);
    for (size_t u = 0; u < model->units.count; u++) {
        log_status("Restoring part %zu of %zu", u + 1, model->units.count);
        Span bank = {u, BANK_TRAINED, 0, model->units.items[u].table.sizes[BANK_TRAINED]};
        for (Plane plane = 0; plane < PLANE_COUNT; plane++) {
            for (Span rest = bank, piece; span_take(&rest, &piece);) {
                ok = ok && (!reads || read_span(values, &files, model, plane, piece, err));
                cluster_broadcast(cluster, values, (size_t)piece.count * sizeof *values);
                store_put(store, plane, piece, values, DTYPE_F32);
            }
        }
    }
    log_status_clear();
    free(values);
    safetensors_close(&files);
    return cluster_agree(cluster, ok || error_at(err, "%s", dir), err);
}
