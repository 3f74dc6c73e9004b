#include "engine/cluster/numa.h"

#include <limits.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/files.h"

enum { MOST_NODES = 1024, BITS_A_WORD = CHAR_BIT * sizeof(unsigned long) };

/* Empty if it cannot be read; the caller frees it. */
static char *read_attribute(const char *sysfs, const char *bus_id, const char *name) {
    char *path = xformat("%s/bus/pci/devices/%s/%s", sysfs, bus_id, name);
    Buffer text = {0};
    Error ignored;
    if (!file_read(path, MIB, &text, &ignored)) buffer_truncate(&text, 0);
    free(path);
    return buffer_release(&text);
}

/* As in "0-23,48-71". */
static cpu_set_t parse_cpu_list(const char *list) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (char *end; *list >= '0' && *list <= '9'; list = end + (*end == ',')) {
        long first = strtol(list, &end, 10), last = *end == '-' ? strtol(end + 1, &end, 10) : first;
        for (long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++) CPU_SET(cpu, &cpus);
    }
    return cpus;
}

NumaPlace numa_near(const char *sysfs, const char *bus_id, const cpu_set_t *allowed) {
    char *number = read_attribute(sysfs, bus_id, "numa_node"), *end;
    char *list = read_attribute(sysfs, bus_id, "local_cpulist");
    long node = strtol(number, &end, 10);
    NumaPlace place = {.node = -1};
    if (end != number && node >= 0 && node < MOST_NODES) {
        place = (NumaPlace){(int)node, parse_cpu_list(list)};
        CPU_AND(&place.cpus, &place.cpus, allowed);
    }
    free(list);
    free(number);
    return place;
}

/* Placement only buys speed, so in both of these a refusal, as by a container, is no error. */

void numa_bind_threads(const cpu_set_t *cpus) {
    Strings threads = {0};
    Error ignored;
    dir_list("/proc/self/task", &threads, &ignored);
    for (size_t i = 0; i < threads.count; i++)
        sched_setaffinity((pid_t)strtol(threads.items[i], NULL, 10), sizeof *cpus, cpus);
    strings_free(&threads);
}

void numa_prefer_memory(int node) {
    unsigned long nodes[MOST_NODES / BITS_A_WORD] = {0};
    nodes[node / BITS_A_WORD] = 1UL << (node % BITS_A_WORD);
    syscall(SYS_set_mempolicy, MPOL_PREFERRED, nodes, MOST_NODES + 1);
}
