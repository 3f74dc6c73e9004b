#include "engine/step/inputs.h"

static bool offloads(const Rig *rig) {
    return rig->layout.offload & OFFLOAD_ACTIVATIONS;
}

static Extent extent_of(const Rig *rig, size_t u) {
    return u ? rig->model->units.items[u - 1].output : (Extent){0};
}

static int64_t count_of(const Rig *rig, const Batch *batch, size_t u) {
    return batch_rows(batch, extent_of(rig, u).rows) * extent_of(rig, u).cols;
}

void inputs_init(Inputs *in, Rig *rig, const Batch *largest) {
    size_t units = rig->model->units.count;
    *in = (Inputs){rig, NEW_ARRAY(Tensor, units), NEW_ARRAY(Tensor, units),
                   .downloaded = {event_create(rig->dev), event_create(rig->dev)}};
    /* The last two inputs are still in the buffers when backward starts. */
    for (size_t u = model_first_trained_unit(rig->model); offloads(rig) && u + 2 < units; u++)
        in->on_host[u] =
            rig_take(rig, POOL_HOST_ACTIVATIONS, rig->layout.dtype, count_of(rig, largest, u));
}

void inputs_free(Inputs *in) {
    for (int turn = 0; turn < 2; turn++) event_free(in->rig->dev, in->downloaded[turn]);
    free(in->on_host);
    free(in->of_unit);
}

static Tensor push(const Inputs *in, int64_t count) {
    return arena_tensor(&in->rig->pools[POOL_ACTIVATIONS], in->rig->layout.dtype, 1, count);
}

Tensor inputs_push_any(const Inputs *in) {
    int64_t largest = 0;
    for (size_t u = 1; u < in->rig->model->units.count; u++)
        largest = max_i64(largest, count_of(in->rig, in->batch, u));
    return push(in, largest);
}

Tensor inputs_shape(const Inputs *in, Tensor room, size_t u) {
    Extent extent = extent_of(in->rig, u);
    return tensor_carve(room, 0, batch_rows(in->batch, extent.rows), extent.cols);
}

void inputs_begin(Inputs *in, const Batch *batch, size_t first_kept) {
    in->batch = batch;
    in->first_kept = first_kept;
    for (int turn = 0; turn < 2 && (first_kept > 1 || offloads(in->rig)); turn++)
        in->turns[turn] = inputs_push_any(in);
}

static bool visits_host(const Inputs *in, size_t u) {
    return u >= in->first_kept && in->on_host[u].data;
}

Tensor inputs_make(Inputs *in, size_t u) {
    if (u >= in->first_kept && !offloads(in->rig))
        return in->of_unit[u] = inputs_shape(in, push(in, count_of(in->rig, in->batch, u)), u);
    if (u >= 2 && visits_host(in, u - 2))
        event_await(in->rig->dev, in->downloaded[u % 2], STREAM_COMPUTE);
    return in->of_unit[u] = inputs_shape(in, in->turns[u % 2], u);
}

void inputs_written(Inputs *in, size_t u) {
    if (!visits_host(in, u)) return;
    rig_follow(in->rig, STREAM_DOWNLOAD, STREAM_COMPUTE);
    rig_download(in->rig, in->on_host[u], in->of_unit[u]);
    event_record(in->rig->dev, in->downloaded[u % 2], STREAM_DOWNLOAD);
}

void inputs_prepare(Inputs *in, size_t u) {
    if (!visits_host(in, u)) return;
    rig_follow(in->rig, STREAM_UPLOAD, STREAM_COMPUTE); /* which has also waited for the download */
    rig_upload(in->rig, in->of_unit[u],
               tensor_cols(in->on_host[u], 0, tensor_count(in->of_unit[u])));
}
