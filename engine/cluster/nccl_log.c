#include "engine/cluster/nccl_log.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/files.h"

static struct {
    pthread_mutex_t lock;
    int pipe; /* the end to read, which never blocks */
    bool shows_version, shows_warnings;
    char line[2048];
    size_t length;
    NetworkName network;
} tap = {.lock = PTHREAD_MUTEX_INITIALIZER, .pipe = -1};

static char *setting_in_file(const char *path, const char *name) {
    Buffer text = {0};
    Error ignored;
    buffer_putc(&text, '\n');
    char *key = xformat("\n%s=", name);
    const char *at = file_read(path, MIB, &text, &ignored) ? strstr(text.data, key) : NULL;
    char *value = at ? xstrndup(at + strlen(key), strcspn(at + strlen(key), "\r\n")) : NULL;
    free(key);
    buffer_free(&text);
    return value;
}

/* From where NCCL would take it; the caller frees it. NULL if it is not set. */
static char *nccl_setting(const char *name) {
    const char *set = ENV_FIRST(name), *named = ENV_FIRST("NCCL_CONF_FILE");
    const char *home = ENV_FIRST("HOME");
    if (set) return xstrdup(set);
    char *users = named ? xstrdup(named) : path_join(home ? home : "/", ".nccl.conf");
    char *value = setting_in_file(users, name);
    free(users);
    return value ? value : setting_in_file("/etc/nccl.conf", name);
}

static void take_line(const char *line) {
    static const char mark[] = "NCCL INFO Using network ";
    const char *network = strstr(line, mark), *version = strstr(line, "NCCL version ");
    if (network) snprintf(tap.network.text, sizeof tap.network.text, "%s", network + strlen(mark));
    if (tap.shows_version && version)
        fprintf(stderr, "%s\n", version);
    else if (tap.shows_warnings && *line && !strstr(line, "NCCL INFO"))
        fprintf(stderr, "%s\n", line);
}

static NetworkName drain(void) {
    char bytes[4096];
    pthread_mutex_lock(&tap.lock);
    for (ssize_t got; tap.pipe >= 0 && (got = read(tap.pipe, bytes, sizeof bytes)) > 0;)
        for (const char *byte = bytes; byte < bytes + got; byte++) {
            if (*byte == '\n') {
                tap.line[tap.length] = '\0';
                tap.length = 0;
                take_line(tap.line);
            } else if (tap.length + 1 < sizeof tap.line) {
                tap.line[tap.length++] = *byte;
            }
        }
    NetworkName network = tap.network;
    pthread_mutex_unlock(&tap.lock);
    return network;
}

static void *follow_log(void *unused) {
    while (poll(&(struct pollfd){tap.pipe, POLLIN, 0}, 1, -1) > 0 || errno == EINTR) drain();
    return unused;
}

static void drain_at_exit(void) {
    drain();
}

static void open_tap(void) {
    int ends[2];
    pthread_t follower;
    if (pipe2(ends, O_CLOEXEC) != 0) return;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    tap.pipe = ends[0];
    char *path = xformat("/proc/self/fd/%d", ends[1]);
    if (access(path, W_OK) == 0 && pthread_create(&follower, NULL, follow_log, NULL) == 0) {
        pthread_detach(follower);
        atexit(drain_at_exit);
        setenv("NCCL_DEBUG", "INFO", true);
        setenv("NCCL_DEBUG_SUBSYS", "INIT", true); /* warnings belong to every subsystem */
        setenv("NCCL_DEBUG_FILE", path, true);
    }
    free(path);
}

void nccl_log_tap(void) {
    char *level = nccl_setting("NCCL_DEBUG"), *file = nccl_setting("NCCL_DEBUG_FILE");
    tap.shows_warnings = level && strcasecmp(level, "WARN") == 0;
    tap.shows_version = tap.shows_warnings || (level && strcasecmp(level, "VERSION") == 0);
    if (!file && (!level || tap.shows_version)) open_tap();
    free(level);
    free(file);
}

NetworkName nccl_log_network(void) {
    return drain();
}
