#include "engine/cluster/placement.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/threads.h"

static cpu_set_t allowed_cpus(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) CPU_ZERO(&allowed);
    return allowed;
}

int placement_threads(const Cluster *cluster, const Config *config) {
    cpu_set_t mine = allowed_cpus(), *all = NEW_ARRAY(cpu_set_t, cluster->local_size);
    cluster_gather_local(cluster, all, &mine, sizeof mine);
    int sharers = 0;
    for (int i = 0; i < cluster->local_size; i++) {
        CPU_AND(&all[i], &all[i], &mine);
        sharers += CPU_COUNT(&all[i]) > 0;
    }
    free(all);
    if (config->num_threads) return (int)config->num_threads;
    return (int)max_i64(threads_allowed() / max_i64(sharers, 1), 1);
}

/* Hardware threads of one core have the same list of siblings. */
static bool is_one_core(const cpu_set_t *cpus) {
    Strings cores = {0};
    for (int cpu = 0; cpu < CPU_SETSIZE && cores.count < 2; cpu++) {
        if (!CPU_ISSET(cpu, cpus)) continue;
        char *path = xformat("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
        Buffer siblings = {0};
        Error ignored;
        if (!file_read(path, KIB, &siblings, &ignored)) buffer_puts(&siblings, path);
        if (!strings_contain(&cores, siblings.data)) vector_push(&cores, buffer_release(&siblings));
        buffer_free(&siblings);
        free(path);
    }
    bool one = cores.count == 1;
    strings_free(&cores);
    return one;
}

static void warn_if_bound(const Cluster *cluster) {
    cpu_set_t allowed = allowed_cpus();
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    if (cluster->launched && CPU_COUNT(&allowed) < online && is_one_core(&allowed))
        log_warning("the launcher has bound this rank to one core, so the job uses %d of this "
                    "host's %ld CPUs. Pass --bind-to none to mpirun (or -c to srun) to use all.",
                    CPU_COUNT(&allowed) * cluster->local_size, online);
}

static Device *open_device(const Cluster *cluster, const Config *config, int threads, Error *err) {
    int gpus = 0;
    if (config->device != USE_CPU && !device_count_gpus(&gpus, err)) return NULL;
    if (config->device == USE_CUDA && !gpus) {
        error_set(err, EXIT_BAD_INPUT,
                  "device is cuda, but no GPU is visible on %s: ask the scheduler for one, or set "
                  "device to cpu",
                  cluster->host);
        return NULL;
    }
    if (!gpus) warn_if_bound(cluster);
    return device_open(&(DeviceOptions){.kind = gpus ? DEVICE_CUDA : DEVICE_CPU,
                                        .index = gpus ? cluster->local_rank % gpus : 0,
                                        .source = (KernelSource)config->kernels,
                                        .threads = threads,
                                        .isa = config->cpu_isa},
                       err);
}

static bool check_gpu_is_unshared(const Cluster *cluster, const DeviceInfo *mine, Error *err) {
    if (cluster->played) return true;
    DeviceInfo *all = NEW_ARRAY(DeviceInfo, cluster->local_size);
    cluster_gather_local(cluster, all, mine, sizeof *mine);
    bool ok = true;
    for (int i = 0; ok && mine->kind == DEVICE_CUDA && i < cluster->local_rank; i++)
        if (strcmp(all[i].uuid, mine->uuid) == 0)
            ok = refuse(err, "two ranks are on one GPU (%s): start one rank for each GPU",
                        mine->uuid);
    free(all);
    return cluster_agree(cluster, ok, err);
}

Device *placement_open_device(const Cluster *cluster, const Config *config, int threads,
                              Error *err) {
    Device *dev = open_device(cluster, config, threads, err);
    if (cluster_agree(cluster, dev != NULL, err) &&
        cluster_check_same(cluster, device_info(dev)->kind, "the kind of device", err) &&
        check_gpu_is_unshared(cluster, device_info(dev), err))
        return dev;
    device_close(dev);
    return NULL;
}
