/* A play's tensors on a device. Each has a shadow on the host, gaps included, which holds what the
 * device's memory should. */
#pragma once

#include "base/alloc.h"
#include "kernels/device.h"

typedef struct {
    bool gaps;       /* between rows and around the tensor, filled with NaNs */
    bool odd_start;  /* one element past an aligned address */
    bool odd_stride; /* so that rows differ in alignment */
} Placement;

typedef struct {
    Tensor tensor;
    char *start, *shadow;
    size_t bytes;
    bool edited; /* the shadow has yet to be uploaded */
} Slab;

typedef struct {
    Device *dev;
    Arena *arena;
    VECTOR(Slab) slabs;
} Stage;

Tensor stage_tensor(Stage *stage, DType dtype, int64_t rows, int64_t cols, Placement placement);
Tensor stage_shadow(Stage *stage, Tensor view); /* for reading */
Tensor stage_edit(Stage *stage, Tensor view);
void stage_upload(Stage *stage);

/* Copies a view from the device to its shadow. */
void stage_fetch(Stage *stage, Tensor view);
/* Gives a view these values, and leaves the bytes around it as they are on the device. */
void stage_overwrite(Stage *stage, Tensor view, Tensor values);
/* Describes the first byte that differs from its shadow, or gives NULL. The caller frees it. */
char *stage_find_stray_write(Stage *stage);
void stage_clear(Stage *stage);

void copy_rows(Tensor to, Tensor from); /* on the host */
