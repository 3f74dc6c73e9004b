#include "tests/cudasim/gpu/memory.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "tests/cudasim/gpu/pinned.h"
#include "tests/cudasim/gpu/streams.h"

enum {
    GAP_BYTES = 1 << 20, /* around each allocation, so that an overrun lands in no other */
    SKEW_BYTES = 256,    /* cudaMalloc promises no more alignment than this */
};

typedef struct {
    Allocation *allocation;
    size_t page;
} TouchedPage;

static VECTOR(Allocation *) allocations;
static VECTOR(TouchedPage) touched;
static struct sigaction earlier_segv;

const char *access_name(Access access) {
    return access == ACCESS_READ ? "read" : "write";
}

static void on_segv(int signal, siginfo_t *info, void *context) {
    (void)context;
    const Allocation *allocation = memory_find((uintptr_t)info->si_addr);
    if (allocation && allocation->kind == ALLOCATION_DEVICE)
        sim_fault("the host touched device memory at %p", info->si_addr);
    sigaction(signal, &earlier_segv, NULL); /* the access repeats, and goes there */
}

/* Test frameworks and MPI install handlers of their own, so each allocation looks again. */
static void catch_host_access(void) {
    struct sigaction ours = {.sa_sigaction = on_segv, .sa_flags = SA_SIGINFO}, found;
    sigaction(SIGSEGV, &ours, &found);
    if (found.sa_sigaction != on_segv) earlier_segv = found;
}

static size_t page_count(size_t bytes) {
    return (bytes + PAGE_BYTES - 1) / PAGE_BYTES;
}

static void *map(size_t bytes, int protection) {
    void *start = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) sim_fault("this host cannot map %zu bytes", bytes);
    return start;
}

/* data, flags, readers and writers share one mapping. */
static size_t backing_bytes(const Allocation *allocation) {
    const size_t per_byte = allocation->kind == ALLOCATION_DEVICE ? 2 : 2 + 2 * sizeof(uint32_t);
    return page_count(allocation->size) * PAGE_BYTES * per_byte;
}

Allocation *memory_allocate(AllocationKind kind, int device, size_t bytes, void *host) {
    const size_t padded = page_count(bytes) * PAGE_BYTES;
    Allocation *allocation = NEW(Allocation);
    *allocation = (Allocation){.base = host, .size = bytes, .kind = kind, .device = device};
    allocation->pages = NEW_ARRAY(Page, page_count(bytes));
    allocation->data = map(backing_bytes(allocation), PROT_READ | PROT_WRITE);
    allocation->flags = allocation->data + padded;
    if (kind == ALLOCATION_DEVICE) {
        allocation->base = (uint8_t *)map(bytes + GAP_BYTES, PROT_NONE) + SKEW_BYTES;
        catch_host_access();
    } else {
        if (!host) allocation->base = map(bytes + GAP_BYTES, PROT_READ | PROT_WRITE);
        allocation->readers = (uint32_t *)(allocation->flags + padded);
        allocation->writers = allocation->readers + padded;
    }
    vector_push(&allocations, allocation);
    return allocation;
}

void memory_free(Allocation *allocation) {
    for (size_t i = 0; i < allocations.count; i++)
        if (allocations.items[i] == allocation)
            allocations.items[i] = allocations.items[--allocations.count];
    /* A device address stays reserved, so a use after free meets no newer allocation. */
    if (allocation->kind == ALLOCATION_PINNED)
        munmap(allocation->base, allocation->size + GAP_BYTES);
    munmap(allocation->data, backing_bytes(allocation));
    free(allocation->pages);
    free(allocation);
}

Allocation *memory_find(uint64_t address) {
    for (size_t i = allocations.count; i-- > 0;)
        if (address - (uintptr_t)allocations.items[i]->base < allocations.items[i]->size)
            return allocations.items[i];
    return NULL;
}

size_t memory_used_bytes(int device) {
    size_t used = 0;
    for (size_t i = 0; i < allocations.count; i++)
        if (allocations.items[i]->kind == ALLOCATION_DEVICE &&
            allocations.items[i]->device == device)
            used += allocations.items[i]->size;
    return used;
}

static size_t bytes_in_page(const Allocation *allocation, size_t page) {
    return (size_t)min_i64(PAGE_BYTES, (int64_t)(allocation->size - page * PAGE_BYTES));
}

static void make_ready(Allocation *allocation, size_t page) {
    if (allocation->pages[page].ready) return;
    const size_t start = page * PAGE_BYTES, inside = bytes_in_page(allocation, page);
    if (allocation->kind == ALLOCATION_DEVICE) memset(allocation->data + start, POISON, PAGE_BYTES);
    memset(allocation->flags + start, allocation->pages[page].unusable ? FLAG_UNUSABLE : 0, inside);
    memset(allocation->flags + start + inside, FLAG_UNUSABLE, PAGE_BYTES - inside);
    allocation->pages[page].ready = true;
}

uint8_t *memory_zeroed(Allocation *allocation) {
    for (size_t page = 0; page < page_count(allocation->size); page++) make_ready(allocation, page);
    return memset(allocation->data, 0, allocation->size);
}

void memory_mark(void *start, size_t bytes, bool usable) {
    if (bytes == 0) return;
    Allocation *allocation = memory_find((uintptr_t)start);
    if (!allocation) sim_fault("cudasim_mark: %p is neither device nor pinned memory", start);
    size_t at = (size_t)((uint8_t *)start - allocation->base);
    if (bytes > allocation->size - at)
        sim_fault("cudasim_mark: %zu bytes at %p pass the end of their allocation", bytes, start);
    for (const size_t end = at + bytes; at < end;) {
        const size_t page = at / PAGE_BYTES;
        const size_t count = (size_t)min_i64((int64_t)(end - at), PAGE_BYTES - at % PAGE_BYTES);
        if (count == PAGE_BYTES) {
            allocation->pages[page] = (Page){.unusable = !usable};
        } else {
            make_ready(allocation, page);
            memset(allocation->flags + at, usable ? 0 : FLAG_UNUSABLE, count);
            if (allocation->kind == ALLOCATION_DEVICE) memset(allocation->data + at, POISON, count);
        }
        at += count;
    }
}

static bool is_usable(const Allocation *allocation, size_t at) {
    const Page *page = &allocation->pages[at / PAGE_BYTES];
    return page->ready ? !(allocation->flags[at] & FLAG_UNUSABLE) : !page->unusable;
}

void memory_fault(uint64_t address, size_t bytes, Access access) {
    const char *verb = access_name(access);
    for (size_t i = 0; i < allocations.count; i++) {
        const Allocation *near = allocations.items[i];
        size_t at = address - (uintptr_t)near->base;
        if (at >= near->size + GAP_BYTES / 2) continue;
        if (at + bytes > near->size)
            sim_fault("out of bounds: a %s of %zu bytes at offset %zu of an allocation of %zu",
                      verb, bytes, at, near->size);
        while (is_usable(near, at)) at++;
        size_t end = at, start;
        while (end > 0 && !is_usable(near, end - 1)) end--;
        for (start = end; start > 0 && is_usable(near, start - 1);) start--;
        sim_fault("out of bounds: a %s of %zu bytes at arena offset %zu reaches bytes of no tensor "
                  "(the one before has %zu bytes and ends at %zu)",
                  verb, bytes, (size_t)(address - (uintptr_t)near->base), end - start, end);
    }
    sim_fault(
        "out of bounds: a %s of %zu bytes at 0x%llx, which is neither device nor pinned memory",
        verb, bytes, (unsigned long long)address);
}

static Allocation *find_whole(uint64_t address, size_t bytes, Access access) {
    Allocation *allocation = memory_find(address);
    if (!allocation || bytes > allocation->size - (address - (uintptr_t)allocation->base))
        memory_fault(address, bytes, access);
    return allocation;
}

static void record_use(Allocation *allocation, size_t offset, size_t bytes, Access access) {
    operation_uses(allocation, offset, bytes, access);
    if (allocation->readers) pinned_hold(allocation, offset, bytes, access);
}

uint8_t *memory_range(const void *start, size_t bytes, Access access) {
    Allocation *allocation = find_whole((uintptr_t)start, bytes, access);
    const size_t offset = (size_t)((const uint8_t *)start - allocation->base);
    for (size_t page = offset / PAGE_BYTES; page < page_count(offset + bytes); page++)
        make_ready(allocation, page);
    if (memchr(allocation->flags + offset, FLAG_UNUSABLE, bytes))
        memory_fault((uintptr_t)start, bytes, access);
    if (allocation->readers) pinned_fetch(allocation, offset, bytes);
    record_use(allocation, offset, bytes, access);
    return allocation->data + offset;
}

Allocation *memory_for_kernel(uint64_t address, size_t bytes, Access access) {
    Allocation *allocation = find_whole(address, bytes, access);
    if (allocation->device != ANY_DEVICE && allocation->device != operation_device())
        sim_fault("a kernel on device %d uses memory of device %d", operation_device(),
                  allocation->device);
    return allocation;
}

void memory_touch_page(Allocation *allocation, size_t page) {
    make_ready(allocation, page);
    if (allocation->readers)
        pinned_fetch(allocation, page * PAGE_BYTES, bytes_in_page(allocation, page));
    allocation->pages[page].touched = true;
    vector_push(&touched, (TouchedPage){allocation, page});
}

/* How many bytes from the start have the first one's value. */
static size_t run_length(const uint8_t *bytes, size_t limit) {
    const uint64_t repeated = bytes[0] * 0x0101010101010101U;
    size_t length = 0;
    while (length + 8 <= limit && memcmp(bytes + length, &repeated, 8) == 0) length += 8;
    while (length < limit && bytes[length] == bytes[0]) length++;
    return length;
}

void memory_end_kernel(void) {
    for (size_t i = 0; i < touched.count; i++) {
        Allocation *allocation = touched.items[i].allocation;
        const size_t page = touched.items[i].page, end = (page + 1) * PAGE_BYTES;
        for (size_t at = page * PAGE_BYTES, length; at < end; at += length) {
            length = run_length(allocation->flags + at, end - at);
            const int access = allocation->flags[at] & ACCESS_UPDATE;
            if (!access) continue;
            record_use(allocation, at, length, (Access)access);
            memset(allocation->flags + at, 0, length);
        }
        allocation->pages[page].touched = false;
    }
    touched.count = 0;
}
