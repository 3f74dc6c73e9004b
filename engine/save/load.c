#include "engine/save/load.h"

#include "base/log.h"

static bool load_floats(Store *store, const BaseModel *base, ParamRef at, void *values,
                        Error *err) {
    DType dtype = start_dtype(base, at.param);
    for (Span rest = store_owned(store, span_of_param(at)), piece; span_take(&rest, &piece);) {
        if (!start_values(base, at.param, piece.first - at.param->offset, piece.count, values,
                          dtype, err))
            return false;
        store_put(store, PLANE_WEIGHT, piece, values, dtype);
    }
    return true;
}

static bool load_nf4(Store *store, const BaseModel *base, ParamRef at, ThreadPool *pool,
                     Error *err) {
    if (!store_owned(store, span_of_param(at)).count) return true;
    Nf4 packed = start_nf4(base, at.param, pool, err);
    if (!packed.data) return false;
    store_put(store, PLANE_WEIGHT, span_of_param(at), packed.data, DTYPE_U8);
    free(packed.data);
    return true;
}

bool load_weights(Store *store, const BaseModel *base, bool frozen_only, ThreadPool *pool,
                  Error *err) {
    float *values = NEW_ARRAY(float, SPAN_MAX);
    bool ok = true;
    for (ParamRef at = {0}; ok && model_next_param(base->model, &at);) {
        if (frozen_only && at.param->bank == BANK_TRAINED) continue;
        log_status("Loading %s", at.param->name);
        ok = at.param->bank == BANK_NF4 ? load_nf4(store, base, at, pool, err)
                                        : load_floats(store, base, at, values, err);
    }
    log_status_clear();
    free(values);
    return ok;
}
