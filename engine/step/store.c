#include "engine/step/store.h"

#include "base/floats.h"

static Tensor take_zeros(Device *dev, Arena *arena, DType dtype, int64_t count) {
    Tensor tensor = arena_tensor(arena, dtype, 1, count);
    device_zero(dev, STREAM_COMPUTE, tensor.data, tensor_bytes(tensor));
    return tensor;
}

void store_init(Store *store, const Model *model, Device *dev, const Layout *layout, Arena *pools) {
    *store = (Store){dev, model, NEW_ARRAY(AdamTensors, model->units.count), NULL};
    for (size_t u = 0; u < model->units.count; u++) {
        AdamTensors *unit = &store->units[u];
        int64_t size = model->units.items[u].table.size;
        unit->weight = take_zeros(dev, &pools[POOL_WEIGHTS], layout->dtype, size);
        if (!layout->trains) continue;
        unit->grad = take_zeros(dev, &pools[POOL_GRADIENTS], DTYPE_F32, size);
        unit->m = take_zeros(dev, &pools[POOL_OPTIMIZER], DTYPE_F32, size);
        unit->v = take_zeros(dev, &pools[POOL_OPTIMIZER], DTYPE_F32, size);
        if (layout->dtype == DTYPE_BF16)
            unit->remainder = take_zeros(dev, &pools[POOL_OPTIMIZER], DTYPE_I16, size);
    }
    if (layout->trains)
        store->adam =
            take_zeros(dev, &pools[POOL_OPTIMIZER], DTYPE_U64, sizeof(AdamState) / 8).data;
}

void store_release(Store *store) {
    free(store->units);
}

Weights store_weights(const Store *store, size_t unit) {
    return (Weights){store->units[unit].weight, store->units[unit].grad};
}

static Tensor range(Tensor flat, int64_t first, int64_t count) {
    return flat.data ? tensor_cols(flat, first, count) : flat;
}

/* One launch for each run of tensors that decay alike. The padding between them stays zero. */
static void update_unit(Store *store, size_t u, const AdamSettings *settings) {
    const ParamTable *table = &store->model->units.items[u].table;
    const AdamTensors *unit = &store->units[u];
    const Param *end = table->params.items + table->params.count;
    for (const Param *first = table->params.items, *next = first; first < end; first = next) {
        while (next < end && param_decays(next) == param_decays(first)) next++;
        int64_t at = first->offset, count = (next < end ? next->offset : table->size) - at;
        AdamTensors run = {range(unit->weight, at, count), range(unit->remainder, at, count),
                           range(unit->grad, at, count), range(unit->m, at, count),
                           .v = range(unit->v, at, count)};
        AdamSettings own = *settings;
        if (!param_decays(first)) own.weight_decay = 0;
        adamw(store->dev, &run, store->adam, &own);
    }
}

void store_update(Store *store, const AdamSettings *settings) {
    size_t units = store->model->units.count;
    for (size_t u = 0; u < units; u++)
        sum_squares(store->dev, &store->adam->grad_squares, store->units[u].grad);
    adamw_prepare(store->dev, store->adam, settings);
    for (size_t u = 0; u < units; u++) update_unit(store, u, settings);
}

bool piece_next(Piece *piece) {
    piece->first += piece->count;
    piece->count = min_i64(param_count(piece->at.param) - piece->first, PIECE_MAX);
    return piece->count > 0;
}

static Tensor locate(Tensor flat, Piece piece) {
    return range(flat, piece.at.param->offset + piece.first, piece.count);
}

static Tensor locate_plane(const Store *store, Plane plane, Piece piece) {
    const AdamTensors *unit = &store->units[piece.at.unit];
    const Tensor planes[] = {[PLANE_WEIGHT] = unit->weight,
                             [PLANE_M] = unit->m,
                             [PLANE_V] = unit->v,
                             [PLANE_GRAD] = unit->grad};
    return locate(planes[plane], piece);
}

static void upload(Device *dev, Tensor to, const void *from) {
    device_copy(dev, STREAM_COMPUTE, to.data, from, tensor_bytes(to));
}

static void download(Device *dev, void *to, Tensor from) {
    device_copy(dev, STREAM_COMPUTE, to, from.data, tensor_bytes(from));
    device_sync(dev);
}

static void put_split(Device *dev, Tensor weight, Tensor remainder, const float *masters) {
    Bf16 *high = xmalloc(tensor_bytes(weight));
    int16_t *low = xmalloc(tensor_bytes(weight));
    for (int64_t i = 0; i < weight.cols; i++) {
        high[i] = master_weight(masters[i]);
        low[i] = master_remainder(masters[i]);
    }
    upload(dev, weight, high);
    if (remainder.data) upload(dev, remainder, low);
    free(high);
    free(low);
}

static void get_joined(Device *dev, float *masters, Tensor weight, Tensor remainder) {
    Bf16 *high = xmalloc(tensor_bytes(weight));
    int16_t *low = NEW_ARRAY(int16_t, weight.cols);
    download(dev, high, weight);
    if (remainder.data) download(dev, low, remainder);
    for (int64_t i = 0; i < weight.cols; i++) masters[i] = master_join(high[i], low[i]);
    free(high);
    free(low);
}

void store_put(Store *store, Plane plane, Piece piece, const void *values, DType dtype) {
    Tensor to = locate_plane(store, plane, piece);
    Tensor remainder = locate(store->units[piece.at.unit].remainder, piece);
    if (dtype == to.dtype) {
        upload(store->dev, to, values);
        if (dtype == DTYPE_BF16 && remainder.data)
            device_zero(store->dev, STREAM_COMPUTE, remainder.data, tensor_bytes(remainder));
        return;
    }
    float *wide = xmalloc((size_t)piece.count * sizeof *wide);
    dtype_convert(wide, DTYPE_F32, values, dtype, piece.count);
    if (to.dtype == DTYPE_BF16)
        put_split(store->dev, to, remainder, wide);
    else
        upload(store->dev, to, wide);
    free(wide);
}

void store_get(const Store *store, Plane plane, Piece piece, void *values, DType dtype) {
    Tensor from = locate_plane(store, plane, piece);
    if (dtype == from.dtype) {
        download(store->dev, values, from);
        return;
    }
    float *wide = xmalloc((size_t)piece.count * sizeof *wide);
    if (from.dtype == DTYPE_BF16)
        get_joined(store->dev, wide, from, locate(store->units[piece.at.unit].remainder, piece));
    else
        download(store->dev, wide, from);
    dtype_convert(values, dtype, wide, DTYPE_F32, piece.count);
    free(wide);
}

int64_t store_updates(const Store *store) {
    int64_t updates;
    download(store->dev, &updates, tensor_view(&store->adam->updates, DTYPE_U64, 1, 1));
    return updates;
}

void store_set_updates(Store *store, int64_t updates) {
    upload(store->dev, tensor_view(&store->adam->updates, DTYPE_U64, 1, 1), &updates);
}
