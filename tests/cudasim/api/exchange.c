#include "tests/cudasim/api/exchange.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "tests/cudasim/gpu/machine.h"

enum { NAP_MS = 50, DEFAULT_PATIENCE_S = 300 };

/* A rank is at most one round ahead of another, so two slots are enough. */
struct Board {
    _Alignas(64) atomic_uint rounds_posted;
    _Alignas(64) uint8_t slots[2][SLOT_BYTES];
};

void exchange_new_name(char name[EXCHANGE_NAME_BYTES]) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    snprintf(name, EXCHANGE_NAME_BYTES, "/cudasim-%d-%lld-%ld", getpid(), (long long)now.tv_sec,
             now.tv_nsec);
}

/* Each rank locks one byte of the file, which the kernel unlocks however that rank ends. */
static struct flock byte_of(int rank) {
    return (struct flock){.l_type = F_WRLCK, .l_start = rank, .l_len = 1};
}

static bool has_left(const Exchange *exchange, int rank) {
    struct flock lock = byte_of(rank);
    return atomic_load(&exchange->board[rank].rounds_posted) > 0 &&
           fcntl(exchange->file, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

bool exchange_join(Exchange *exchange, const char *name, int rank, int size) {
    const size_t bytes = (size_t)size * sizeof(Board);
    struct flock lock = byte_of(rank);
    const int file = shm_open(name, O_RDWR | O_CREAT, 0600);
    if (file < 0 || ftruncate(file, (off_t)bytes) != 0) sim_fault("cannot create /dev/shm%s", name);
    if (fcntl(file, F_OFD_SETLK, &lock) != 0) sim_fault("two processes claim NCCL rank %d", rank);
    *exchange = (Exchange){.file = file, .rank = rank, .size = size};
    exchange->board = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (exchange->board == MAP_FAILED) sim_fault("cannot map /dev/shm%s", name);
    const bool joined = exchange_round(exchange, "", 0);
    shm_unlink(name);
    return joined;
}

static bool await_rank(Exchange *exchange, int rank) {
    atomic_uint *posted = &exchange->board[rank].rounds_posted;
    const struct timespec nap = {.tv_nsec = NAP_MS * 1000000L};
    for (int64_t waited_ms = 0; atomic_load(posted) < exchange->round; waited_ms += NAP_MS) {
        const bool left = has_left(exchange, rank);
        exchange->lost_rank = rank;
        if (exchange->aborted || left) return atomic_load(posted) >= exchange->round;
        if (waited_ms > 1000 * sim_setting("CUDASIM_PATIENCE", DEFAULT_PATIENCE_S))
            sim_fault("mismatched collective: rank %d waited %lld s for rank %d (CUDASIM_PATIENCE)",
                      exchange->rank, (long long)waited_ms / 1000, rank);
        syscall(SYS_futex, posted, FUTEX_WAIT, exchange->round - 1, &nap, NULL, 0);
    }
    return true;
}

bool exchange_round(Exchange *exchange, const void *data, size_t bytes) {
    Board *mine = &exchange->board[exchange->rank];
    exchange->round++;
    if (bytes) memcpy(mine->slots[exchange->round % 2], data, bytes);
    atomic_store(&mine->rounds_posted, exchange->round);
    syscall(SYS_futex, &mine->rounds_posted, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
    for (int rank = 0; rank < exchange->size; rank++)
        if (!await_rank(exchange, rank)) return false;
    return true;
}

const void *exchange_posted(const Exchange *exchange, int rank) {
    return exchange->board[rank].slots[exchange->round % 2];
}

void exchange_leave(Exchange *exchange) {
    munmap(exchange->board, (size_t)exchange->size * sizeof(Board));
    close(exchange->file);
}
