#include "engine/cluster/pulse.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"

enum { PERIOD_MS = 100 };

struct Pulse {
    void (*beat)(void);
    pthread_t thread;
    int stop; /* an eventfd */
};

static void *run(void *argument) {
    Pulse *pulse = argument;
    while (poll(&(struct pollfd){pulse->stop, POLLIN, 0}, 1, PERIOD_MS) <= 0) pulse->beat();
    return NULL;
}

Pulse *pulse_start(void (*beat)(void)) {
    Pulse *pulse = NEW(Pulse);
    *pulse = (Pulse){beat, .stop = eventfd(0, EFD_CLOEXEC)};
    if (pulse->stop < 0 || pthread_create(&pulse->thread, NULL, run, pulse) != 0)
        fatal("cannot start the watchdog: check ulimit -u and ulimit -n");
    return pulse;
}

void pulse_stop(Pulse *pulse) {
    eventfd_write(pulse->stop, 1);
    pthread_join(pulse->thread, NULL);
    close(pulse->stop);
    free(pulse);
}
