#include "tests/kernels/stage.h"

#include <inttypes.h>
#include <string.h>

enum { ALIGNED_ELEMENTS = 32 };

/* Without gaps a slab ends with its tensor, so ASan and the simulator see even a read past it. */
Tensor stage_tensor(Stage *stage, DType dtype, int64_t rows, int64_t cols, Placement placement) {
    int64_t margin = placement.gaps ? ALIGNED_ELEMENTS : 0, lead = margin + placement.odd_start;
    int64_t stride = placement.gaps ? round_up(cols + 1, 8) + placement.odd_stride : cols;
    int64_t count = lead + (rows + placement.gaps) * stride + margin;
    Tensor whole = arena_tensor(stage->arena, dtype, 1, count);

    Slab slab = {
        .tensor = {tensor_at(whole, 0, lead), dtype, rows, cols, rows == 1 ? cols : stride},
        .start = whole.data,
        .shadow = xmalloc(tensor_bytes(whole) + 1),
        .bytes = tensor_bytes(whole),
        .edited = true,
    };
    memset(slab.shadow, 0xff, slab.bytes); /* a NaN in every float format */
    vector_push(&stage->slabs, slab);
    return slab.tensor;
}

static Slab *slab_of(Stage *stage, Tensor view) {
    for (size_t i = 0; i < stage->slabs.count; i++) {
        Slab *slab = &stage->slabs.items[i];
        if ((uintptr_t)view.data - (uintptr_t)slab->start <= slab->bytes) return slab;
    }
    fatal("the tensor does not belong to this play");
}

static Tensor within(char *image, const Slab *slab, Tensor view) {
    view.data = image + ((char *)view.data - slab->start);
    return view;
}

Tensor stage_shadow(Stage *stage, Tensor view) {
    Slab *slab = slab_of(stage, view);
    return within(slab->shadow, slab, view);
}

Tensor stage_edit(Stage *stage, Tensor view) {
    slab_of(stage, view)->edited = true;
    return stage_shadow(stage, view);
}

void stage_upload(Stage *stage) {
    for (size_t i = 0; i < stage->slabs.count; i++) {
        Slab *slab = &stage->slabs.items[i];
        if (slab->edited)
            device_copy(stage->dev, STREAM_COMPUTE, slab->start, slab->shadow, slab->bytes);
        slab->edited = false;
    }
}

static char *download(Stage *stage, const Slab *slab) {
    char *image = xmalloc(slab->bytes + 1);
    stage_upload(stage);
    device_copy(stage->dev, STREAM_COMPUTE, image, slab->start, slab->bytes);
    device_sync(stage->dev);
    return image;
}

void copy_rows(Tensor to, Tensor from) {
    for (int64_t row = 0; row < to.rows; row++)
        memcpy(tensor_at(to, row, 0), tensor_at(from, row, 0),
               (size_t)to.cols * dtype_size(to.dtype));
}

void stage_fetch(Stage *stage, Tensor view) {
    Slab *slab = slab_of(stage, view);
    char *image = download(stage, slab);
    copy_rows(stage_shadow(stage, view), within(image, slab, view));
    free(image);
}

void stage_overwrite(Stage *stage, Tensor view, Tensor values) {
    Slab *slab = slab_of(stage, view);
    char *image = download(stage, slab);
    copy_rows(within(image, slab, view), values);
    copy_rows(stage_shadow(stage, view), values);
    device_copy(stage->dev, STREAM_COMPUTE, slab->start, image, slab->bytes);
    free(image);
}

static char *describe_byte(const Slab *slab, size_t number, size_t byte) {
    Tensor t = slab->tensor;
    int64_t element = (slab->start + byte - (char *)t.data) / (int64_t)dtype_size(t.dtype);
    int64_t stride = max_i64(t.stride, 1);
    return xformat("[%" PRId64 ", %" PRId64 "] of tensor %zu (%" PRId64 " x %" PRId64 ")",
                   element / stride, element % stride, number, t.rows, t.cols);
}

char *stage_find_stray_write(Stage *stage) {
    char *place = NULL;
    for (size_t i = 0; !place && i < stage->slabs.count; i++) {
        const Slab *slab = &stage->slabs.items[i];
        char *image = download(stage, slab);
        if (memcmp(image, slab->shadow, slab->bytes) != 0)
            for (size_t byte = 0; !place && byte < slab->bytes; byte++)
                if (image[byte] != slab->shadow[byte]) place = describe_byte(slab, i, byte);
        free(image);
    }
    return place;
}

void stage_clear(Stage *stage) {
    device_sync(stage->dev);
    for (size_t i = 0; i < stage->slabs.count; i++) free(stage->slabs.items[i].shadow);
    free(stage->slabs.items);
    arena_release(stage->arena, 0);
}
