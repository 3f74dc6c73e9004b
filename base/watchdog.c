#include "base/watchdog.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

static const double slowest_bytes_per_second = MIB;

static _Thread_local Signs signs;
static atomic_bool ticked;
static Phase phase = {"starting"};
static pthread_mutex_t phase_lock = PTHREAD_MUTEX_INITIALIZER;

void watchdog_phase(const char *format, ...) {
    va_list args;
    va_start(args, format);
    pthread_mutex_lock(&phase_lock);
    vsnprintf(phase.text, sizeof phase.text, format, args);
    pthread_mutex_unlock(&phase_lock);
    va_end(args);
    watchdog_tick();
}

void watchdog_tick(void) {
    atomic_store_explicit(&ticked, true, memory_order_relaxed);
}

Wait watchdog_enter(Wait wait) {
    Wait outer = atomic_load_explicit(&signs.wait, memory_order_relaxed);
    atomic_store_explicit(&signs.wait, wait, memory_order_relaxed);
    watchdog_tick();
    return outer;
}

void watchdog_leave(Wait outer) {
    watchdog_enter(outer);
}

void watchdog_excuse(double seconds) {
    watchdog_tick();
    signs.excused_seconds = seconds;
}

void watchdog_excuse_transfer(uint64_t bytes) {
    watchdog_excuse((double)bytes / slowest_bytes_per_second);
}

const Signs *watchdog_signs(void) {
    return &signs;
}

bool watchdog_take_tick(void) {
    return atomic_exchange(&ticked, false);
}

Phase watchdog_current_phase(void) {
    pthread_mutex_lock(&phase_lock);
    Phase current = phase;
    pthread_mutex_unlock(&phase_lock);
    return current;
}
