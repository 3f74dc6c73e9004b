/* Signs of life, for a watchdog that ends a job which has stalled (engine/cluster/watch.c).
 *
 * The main thread is alive while it uses the CPU, so host work needs no calls. Waits for a peer or
 * a GPU spin, so they are marked: inside one the CPU proves nothing, and its end is progress. */
#pragma once

#include <stdatomic.h>

#include "base/common.h"

typedef enum { WAIT_NONE, WAIT_PEERS, WAIT_NCCL, WAIT_GPU } Wait;

typedef struct {
    char text[64];
} Phase;

/* Completes "rank 3 is stuck ...": "in step 12", "reading the data". For the main thread. */
void watchdog_phase(const char *format, ...) PRINTF_LIKE(1, 2);
/* Progress that the main thread's CPU time does not show. For any thread. */
void watchdog_tick(void);

/* Runs a statement that may wait for others. It costs a few stores. */
#define WAITING(what, ...)                                                                         \
    do {                                                                                           \
        Wait outer_wait = watchdog_enter(what);                                                    \
        __VA_ARGS__;                                                                               \
        watchdog_leave(outer_wait);                                                                \
    } while (0)

Wait watchdog_enter(Wait wait);
void watchdog_leave(Wait outer);

/* Gives this thread's next blocking call extra time, until it is called again with 0. */
void watchdog_excuse(double seconds);
void watchdog_excuse_transfer(uint64_t bytes); /* for as long as a very slow disk would take */

/* The watchdog's side: one thread's signs, which another reads for as long as that one lives. */
typedef struct {
    _Atomic Wait wait;
    _Atomic double excused_seconds;
} Signs;

const Signs *watchdog_signs(void); /* the calling thread's */
bool watchdog_take_tick(void);     /* whether there was one since the last call */
Phase watchdog_current_phase(void);
