#include "engine/cluster/placement.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/threads.h"
#include "base/watchdog.h"
#include "engine/cluster/hosts.h"
#include "engine/cluster/numa.h"

enum { CPUS_TO_FEED_A_GPU = 4 }; /* the main thread, NCCL's proxy, the loader and a spare */

static cpu_set_t allowed_cpus(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) CPU_ZERO(&allowed);
    return allowed;
}

/* How many of this host's ranks, at least 1, have CPUs in common with `mine`. */
static int count_sharers(const Cluster *cluster, const cpu_set_t *mine) {
    cpu_set_t *all = NEW_ARRAY(cpu_set_t, cluster->local_size);
    cluster_gather_local(cluster, all, mine, sizeof *mine);
    int sharers = 0;
    for (int i = 0; i < cluster->local_size; i++) {
        CPU_AND(&all[i], &all[i], mine);
        sharers += CPU_COUNT(&all[i]) > 0;
    }
    free(all);
    return sharers ? sharers : 1;
}

int placement_threads(const Cluster *cluster, const Config *config) {
    cpu_set_t mine = allowed_cpus();
    int share = threads_allowed() / count_sharers(cluster, &mine);
    return (int)(config->num_threads ? config->num_threads : max_i64(share, 1));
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

/* CUDA gives a process only the first MIG slice of a list, so each rank lists just its own. */
static void narrow_mig_list(const Cluster *cluster) {
    const char *entry = getenv("CUDA_VISIBLE_DEVICES");
    if (!entry || strncmp(entry, "MIG-", 4) != 0) return;
    for (int i = 0; i < cluster->local_rank && strchr(entry, ','); i++)
        entry = strchr(entry, ',') + 1;
    char *own = xstrndup(entry, strcspn(entry, ","));
    setenv("CUDA_VISIBLE_DEVICES", own, true);
    free(own);
}

static Device *open_device(const Cluster *cluster, const Config *config, int threads, Error *err) {
    int gpus = 0;
    narrow_mig_list(cluster);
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

static bool check_gpu_is_unshared(const Cluster *cluster, const DeviceInfo *gpu, Error *err) {
    if (cluster->played || gpu->kind != DEVICE_CUDA) return true;
    DeviceInfo *all = NEW_ARRAY(DeviceInfo, cluster->size);
    cluster_gather(cluster, all, gpu, sizeof *gpu);
    bool ok = true;
    for (int rank = 0; ok && rank < cluster->rank; rank++)
        if (cluster->node_of[rank] == cluster->node_of[cluster->rank] &&
            strcmp(all[rank].uuid, gpu->uuid) == 0)
            ok = refuse(err,
                        "ranks %d and %d are on one GPU (%s). Start one rank for each GPU, and let "
                        "CUDA_VISIBLE_DEVICES list all of a host's GPUs or each rank's own",
                        rank, cluster->rank, gpu->uuid);
    free(all);
    return cluster_agree(cluster, ok, err);
}

/* A scheduler may grant hardly any CPUs on the GPU's node, and crowding onto those is worse than
 * the distance. */
static void move_next_to_gpu(const Cluster *cluster, const DeviceInfo *gpu) {
    cpu_set_t allowed = allowed_cpus();
    NumaPlace place = numa_near("/sys", gpu->bus_id, &allowed);
    int share = CPU_COUNT(&allowed) / count_sharers(cluster, &allowed);
    int near_share = CPU_COUNT(&place.cpus) / count_sharers(cluster, &place.cpus);
    bool has_room = near_share > 0 && near_share >= min_i64(share, CPUS_TO_FEED_A_GPU);
    if (has_room) numa_bind_threads(&place.cpus);
    if (place.node >= 0) numa_prefer_memory(place.node);

    bool is_far = place.node >= 0 && CPU_COUNT(&place.cpus) == 0;
    int64_t first_far = cluster_least(cluster, is_far ? cluster->rank : cluster->size);
    if (first_far < cluster->size)
        log_note("Rank %d may use no CPU on its GPU's NUMA node. With mpirun --bind-to none, each "
                 "rank moves next to its GPU.",
                 (int)first_far);
}

Device *placement_open_device(const Cluster *cluster, const Config *config, int threads,
                              Error *err) {
    watchdog_phase("opening the device");
    Device *dev = open_device(cluster, config, threads, err);
    if (!cluster_agree(cluster, dev != NULL, err) ||
        !cluster_check_same(cluster, device_info(dev)->kind, "the kind of device", err) ||
        !check_gpu_is_unshared(cluster, device_info(dev), err)) {
        device_close(dev);
        return NULL;
    }
    if (device_info(dev)->kind == DEVICE_CUDA) move_next_to_gpu(cluster, device_info(dev));
    hosts_report(cluster, device_info(dev));
    return dev;
}
