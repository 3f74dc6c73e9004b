#include "base/host_memory.h"

#include <string.h>

#include "base/files.h"

/* The number after `label` in a small system file, or -1. */
static int64_t read_number(const char *dir, const char *name, const char *label) {
    char *path = path_join(dir, name);
    Buffer text = {0};
    Error ignored;
    const char *at = file_read(path, MIB, &text, &ignored) ? strstr(text.data, label) : NULL;
    int64_t number = -1;
    if (at) {
        char *end;
        long long parsed = strtoll(at + strlen(label), &end, 10);
        if (end != at + strlen(label)) number = parsed;
    }
    buffer_free(&text);
    free(path);
    return number;
}

typedef struct {
    const char *membership; /* starts this hierarchy's path in /proc/self/cgroup */
    const char *mount, *limit_file;
    const char *unreclaimable; /* its label in memory.stat; the page cache gives way */
} Hierarchy;

/* A limit may be set on any ancestor of the process's own group. */
static int64_t cgroup_room(const Hierarchy *hierarchy, const char *memberships) {
    const char *group = strstr(memberships, hierarchy->membership);
    if (!group) return INT64_MAX;
    group += strlen(hierarchy->membership);
    char *dir = xformat("%s%.*s", hierarchy->mount, (int)strcspn(group, "\n"), group);
    int64_t room = INT64_MAX;
    for (; strlen(dir) >= strlen(hierarchy->mount); *strrchr(dir, '/') = '\0') {
        int64_t limit = read_number(dir, hierarchy->limit_file, "");
        int64_t used = max_i64(read_number(dir, "memory.stat", hierarchy->unreclaimable), 0);
        if (limit >= 0) room = min_i64(room, max_i64(limit - used, 0));
    }
    free(dir);
    return room;
}

size_t host_memory_available(void) {
    static const Hierarchy hierarchies[] = {
        {"0::", "/sys/fs/cgroup", "memory.max", "anon "},
        {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss "},
    };
    int64_t available_kib = read_number("/proc", "meminfo", "MemAvailable:");
    int64_t room = available_kib < 0 ? INT64_MAX : available_kib * 1024;
    Buffer memberships = {0};
    Error ignored;
    if (file_read("/proc/self/cgroup", MIB, &memberships, &ignored))
        for (size_t i = 0; i < COUNT_OF(hierarchies); i++)
            room = min_i64(room, cgroup_room(&hierarchies[i], memberships.data));
    buffer_free(&memberships);
    return (size_t)room;
}
