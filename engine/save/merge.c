#include "engine/save/merge.h"

#include <string.h>

#include "engine/save/start_values.h"

struct Merge {
    const BaseModel *base;
    const StoreSource *run;
    ThreadPool *pool;
    Device *cpu;
    Tensor matrix; /* the one being read */
};

Merge *merge_open(const BaseModel *base, const StoreSource *run, ThreadPool *pool, Error *err) {
    Device *cpu =
        device_open(&(DeviceOptions){.kind = DEVICE_CPU, .threads = pool_size(pool)}, err);
    if (!cpu) return NULL;
    Merge *merge = NEW(Merge);
    *merge = (Merge){base, run, pool, .cpu = cpu};
    return merge;
}

void merge_close(Merge *merge) {
    device_close(merge->cpu);
    free(merge->matrix.data);
    free(merge);
}

static ParamRef find_adapter(const Model *model, ParamRef at, ParamKind kind) {
    const ParamTable *table = &model->units.items[at.unit].table;
    for (const Param *param = at.param; param < table->params.items + table->params.count; param++)
        if (param->kind == kind && strcmp(param->module, at.param->module) == 0)
            return (ParamRef){at.unit, param};
    return (ParamRef){0};
}

static Tensor room_for(const Param *param) {
    return tensor_view(NEW_ARRAY(float, param_count(param)), DTYPE_F32, param->rows, param->cols);
}

static bool read_values(const Merge *merge, ParamRef at, int64_t first, int64_t count, char *values,
                        DType dtype, Error *err) {
    if (!merge->run || at.param->bank != BANK_TRAINED)
        return start_values(merge->base, at.param, first, count, values, dtype, err);
    for (Span rest = {at.unit, BANK_TRAINED, at.param->offset + first, count}, piece;
         span_take(&rest, &piece);) {
        store_get(merge->run->store, merge->run->cluster, PLANE_WEIGHT, piece, values, dtype);
        values += (size_t)piece.count * dtype_size(dtype);
    }
    return true;
}

static bool read_whole(const Merge *merge, Tensor out, ParamRef at, Error *err) {
    const Param *param = at.param;
    if (param->bank != BANK_NF4)
        return read_values(merge, at, 0, param_count(param), out.data, DTYPE_F32, err);
    Nf4 packed = start_nf4(merge->base, param, merge->pool, err);
    if (!packed.data) return false;
    nf4_dequantize(merge->cpu, out, packed, 0);
    free(packed.data);
    return true;
}

static bool add_lora(const Merge *merge, ParamRef lora_a, ParamRef lora_b, Error *err) {
    assert(lora_b.param);
    Tensor a = room_for(lora_a.param), b = room_for(lora_b.param);
    bool ok = read_whole(merge, a, lora_a, err) && read_whole(merge, b, lora_b, err);
    convert(merge->cpu, b, b, merge->base->adaptation.scale, OVERWRITE);
    matmul(merge->cpu, &(Matmul){MATMUL_NN, merge->matrix, b, a, .addend = merge->matrix});
    free(b.data);
    free(a.data);
    return ok;
}

static bool merge_matrix(Merge *merge, ParamRef at, Error *err) {
    const Model *model = merge->base->model;
    ParamRef lora_a = find_adapter(model, at, PARAM_LORA_A);
    free(merge->matrix.data);
    merge->matrix = room_for(at.param);
    return read_whole(merge, merge->matrix, at, err) &&
           (!lora_a.param || add_lora(merge, lora_a, find_adapter(model, at, PARAM_LORA_B), err));
}

static bool overlay_token_rows(const BaseModel *base, const Param *rows, int64_t first,
                               int64_t count, char *values, DType dtype, Error *err) {
    for (int64_t row = 0; row < rows->rows; row++) {
        int64_t start = base->adaptation.token_rows.items[row] * rows->cols;
        int64_t from = max_i64(start, first), to = min_i64(start + rows->cols, first + count);
        if (from < to &&
            !start_values(base, rows, row * rows->cols + from - start, to - from,
                          values + (size_t)(from - first) * dtype_size(dtype), dtype, err))
            return false;
    }
    return true;
}

bool merge_read(const Export *export, ParamRef at, int64_t first, int64_t count, void *values,
                Error *err) {
    Merge *merge = export->source;
    if (at.param->kind == PARAM_MATRIX) {
        if (first == 0 && !merge_matrix(merge, at, err)) return false;
        dtype_convert(values, export->dtype, (float *)merge->matrix.data + first, DTYPE_F32, count);
        return true;
    }
    const Param *rows = find_adapter(merge->base->model, at, PARAM_TOKEN_ROWS).param;
    return read_values(merge, at, first, count, values, export->dtype, err) &&
           (!rows ||
            overlay_token_rows(merge->base, rows, first, count, values, export->dtype, err));
}
