/* Runs a kernel on the reference and on the device under test, and compares.
 *
 * A scene makes tensors, calls kernels on trial_device and names the results with trial_expect. It
 * is played once on the reference, which records the results, and then on the device, with the same
 * values placed in memory in several ways. Every byte that is not named as a result must stay as it
 * was, and a second play must give the same bits: on the CPU, with another number of threads. */
#pragma once

#include "kernels/reference/reference.h"
#include "tests/kernels/compare.h"

typedef struct Trial Trial;
typedef void Scene(Trial *t, DType dtype, const void *spec);

typedef enum {
    PLAY_ONCE,    /* aligned rows with gaps between them: for costly cases */
    PLAY_LAYOUTS, /* also dense, and with every start and stride odd */
    PLAY_ALL,     /* also with one tensor at a time given an odd start, or an odd stride */
} Plays;

/* The name tells the case from every other of its test. A mismatch is printed and counted, and the
 * test goes on, so that one run on a GPU shows all that is wrong. */
void trial_run(Scene *scene, const void *spec, Plays plays, const char *name, ...)
    PRINTF_LIKE(4, 5);

/* ---- Within a scene. A tensor of one row is dense in every play. ---- */

Tensor trial_nans(Trial *t, DType dtype, int64_t rows, int64_t cols);
Tensor trial_zeros(Trial *t, DType dtype, int64_t rows, int64_t cols);
Tensor trial_random(Trial *t, DType dtype, int64_t rows, int64_t cols, double rms);
Tensor trial_row_of(Trial *t, DType dtype, int64_t count, const void *values);
uint64_t trial_draw(Trial *t, uint64_t limit); /* in [0, limit); the same in every play */

/* The host's copy of a tensor or of a view of one, to be filled with `put` before trial_device. */
Tensor trial_edit(Trial *t, Tensor tensor);
/* Uploads what was made or edited. */
Device *trial_device(Trial *t);

/* Compares a result, then gives it the reference's values, so that the next kernel is judged on
 * the same inputs. */
void trial_expect(Trial *t, const char *name, Tensor result, Tolerance tolerance);
/* Lets a tensor have changed, and gives its values on the host. */
Tensor trial_read(Trial *t, Tensor result);
/* Compares what the scene has worked out on the host. */
void trial_expect_host(Trial *t, const char *name, Tensor values, Tolerance tolerance);
void trial_expect_number(Trial *t, const char *name, double value, Tolerance tolerance);
/* For what is known without the reference, which is held to it too. */
void trial_require(Trial *t, bool holds, const char *claim, ...) PRINTF_LIKE(3, 4);
