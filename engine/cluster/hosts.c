#include "engine/cluster/hosts.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"

enum { MOST_NAMES_SHOWN = 8 };

typedef struct {
    char host[sizeof((Cluster){0}.host)];
    char device[sizeof((DeviceInfo){0}.name)];
} Seat;

typedef struct {
    const char *name;
    Buffer devices; /* "8 x NVIDIA H100", or "1 x A + 1 x B" */
    const char *run_device;
    int run_length;
} Host;

static void end_run(Host *host) {
    if (!host->run_length) return;
    buffer_printf(&host->devices, "%s%d x %s", host->devices.length ? " + " : "", host->run_length,
                  host->run_device);
    host->run_length = 0;
}

static Host *describe_hosts(const Cluster *cluster, const Seat *seats) {
    Host *hosts = NEW_ARRAY(Host, cluster->nodes);
    for (int rank = 0; rank < cluster->size; rank++) {
        Host *host = &hosts[cluster->node_of[rank]];
        if (host->run_length && strcmp(host->run_device, seats[rank].device) != 0) end_run(host);
        host->name = seats[rank].host;
        host->run_device = seats[rank].device;
        host->run_length++;
    }
    for (int node = 0; node < cluster->nodes; node++) end_run(&hosts[node]);
    return hosts;
}

/* Prints the first host with all that are like it, and takes away their names. */
static void print_kind(Host *hosts, int count) {
    Buffer names = {0};
    int alike = 0;
    for (Host *host = hosts; host < hosts + count; host++) {
        if (strcmp(buffer_text(&host->devices), buffer_text(&hosts->devices)) != 0) continue;
        if (++alike <= MOST_NAMES_SHOWN)
            buffer_printf(&names, "%s%s", alike > 1 ? ", " : "", host->name);
        host->name = NULL;
    }
    if (alike > MOST_NAMES_SHOWN) buffer_printf(&names, " and %d more", alike - MOST_NAMES_SHOWN);
    log_note("Hosts: %s, %swith %s", names.data, alike > 1 ? "each " : "", hosts->devices.data);
    buffer_free(&names);
}

void hosts_report(const Cluster *cluster, const DeviceInfo *device) {
    if (cluster->size == 1) return;
    Seat mine = {0}, *seats = NEW_ARRAY(Seat, cluster->size);
    snprintf(mine.host, sizeof mine.host, "%s", cluster->host);
    snprintf(mine.device, sizeof mine.device, "%s", device->name);
    cluster_gather(cluster, seats, &mine, sizeof mine);
    Host *hosts = describe_hosts(cluster, seats);
    for (int node = 0; node < cluster->nodes; node++) {
        if (hosts[node].name) print_kind(&hosts[node], cluster->nodes - node);
        buffer_free(&hosts[node].devices);
    }
    free(hosts);
    free(seats);
}
