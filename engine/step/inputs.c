#include "engine/step/inputs.h"

static bool offloads(const Rig *rig) {
    return rig->layout.offload & OFFLOAD_ACTIVATIONS;
}

void inputs_init(Inputs *in, Rig *rig) {
    size_t units = rig->model->units.count;
    *in = (Inputs){rig, NEW_ARRAY(Tensor, units), NEW_ARRAY(Tensor, units),
                   .downloaded = {event_create(rig->dev), event_create(rig->dev)}};
    /* The last two inputs are still in the buffers when backward starts. */
    for (size_t u = model_first_trained_unit(rig->model); offloads(rig) && u + 2 < units; u++)
        in->on_host[u] = rig_take(rig, POOL_HOST_ACTIVATIONS, rig->layout.dtype,
                                  u ? rig->layout.tokens * rig->model->width : 0);
}

void inputs_free(Inputs *in) {
    for (int turn = 0; turn < 2; turn++) event_free(in->rig->dev, in->downloaded[turn]);
    free(in->on_host);
    free(in->of_unit);
}

static Tensor push(const Inputs *in) {
    Rig *rig = in->rig;
    return arena_tensor(&rig->pools[POOL_ACTIVATIONS], rig->layout.dtype, in->rows,
                        rig->model->width);
}

void inputs_begin(Inputs *in, int64_t rows, size_t first_kept) {
    in->rows = rows;
    in->first_kept = first_kept;
    for (int turn = 0; turn < 2 && (first_kept > 1 || offloads(in->rig)); turn++)
        in->turns[turn] = push(in);
}

static bool visits_host(const Inputs *in, size_t u) {
    return u >= in->first_kept && in->on_host[u].data;
}

Tensor inputs_make(Inputs *in, size_t u) {
    if (u >= in->first_kept && !offloads(in->rig)) return in->of_unit[u] = push(in);
    if (u >= 2 && visits_host(in, u - 2))
        event_await(in->rig->dev, in->downloaded[u % 2], STREAM_COMPUTE);
    return in->of_unit[u] = in->turns[u % 2];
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
