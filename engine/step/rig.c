#include "engine/step/rig.h"

Tensor rig_take(Rig *rig, Pool pool, DType dtype, int64_t count) {
    return count ? arena_tensor(&rig->pools[pool], dtype, 1, count) : (Tensor){0};
}

void rig_follow(Rig *rig, Stream stream, Stream leader) {
    event_record(rig->dev, rig->mark, leader);
    event_await(rig->dev, rig->mark, stream);
}

void rig_upload(Rig *rig, Tensor to, Tensor from) {
    rig->bytes_up += (double)tensor_bytes(from);
    device_copy(rig->dev, STREAM_UPLOAD, to.data, from.data, tensor_bytes(from));
}

void rig_download(Rig *rig, Tensor to, Tensor from) {
    rig->bytes_down += (double)tensor_bytes(from);
    device_copy(rig->dev, STREAM_DOWNLOAD, to.data, from.data, tensor_bytes(from));
}

void rig_zero(Rig *rig, Stream stream, Tensor tensor) {
    device_zero(rig->dev, stream, tensor.data, tensor_bytes(tensor));
}

void ring_init(Ring *ring, Rig *rig, size_t depth, DType dtype, int64_t *sizes) {
    size_t units = rig->model->units.count, windows = depth;
    *ring = (Ring){.window_of = NEW_ARRAY(size_t, units), .sizes = sizes};
    for (size_t u = 0; u < units; u++)
        ring->window_of[u] = model_unit_is_lent(rig->model, u) ? windows++ : u % depth;
    for (size_t w = 0; w < windows; w++) {
        int64_t largest = 0;
        for (size_t u = 0; u < units; u++)
            if (ring->window_of[u] == w) largest = max_i64(largest, sizes[u]);
        vector_push(&ring->windows, (Window){rig_take(rig, POOL_WINDOWS, dtype, largest), SIZE_MAX,
                                             event_create(rig->dev)});
    }
}

void ring_free(Ring *ring, Rig *rig) {
    for (size_t w = 0; w < ring->windows.count; w++)
        event_free(rig->dev, ring->windows.items[w].free);
    free(ring->windows.items);
    free(ring->window_of);
    free(ring->sizes);
}

Window *ring_window(const Ring *ring, size_t unit) {
    return &ring->windows.items[ring->window_of[unit]];
}

Tensor ring_tensor(const Ring *ring, size_t unit) {
    return tensor_cols(ring_window(ring, unit)->memory, 0, ring->sizes[unit]);
}
