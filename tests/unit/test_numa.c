#include <linux/mempolicy.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "engine/cluster/numa.h"
#include "tests/support/support.h"

#define BUS_ID "0000:9b:00.0"

static NumaPlace near(const char *node, const char *cpu_list, int first_allowed, int last_allowed) {
    const char *sysfs = scratch_dir(), *dir = format("%s/bus/pci/devices/" BUS_ID, sysfs);
    Error err;
    assert_ok(dir_create(dir, &err), &err);
    if (node) write_text(dir, "numa_node", node);
    if (cpu_list) write_text(dir, "local_cpulist", cpu_list);
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    for (int cpu = first_allowed; cpu <= last_allowed; cpu++) CPU_SET(cpu, &allowed);
    return numa_near(sysfs, BUS_ID, &allowed);
}

static void n4_a_gpus_cpus_are_its_nodes_within_the_jobs(void **state) {
    (void)state;
    NumaPlace place = near("1\n", "24-47,60,72-95\n", 40, 73);
    assert_int_equal(place.node, 1);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        assert_int_equal(CPU_ISSET(cpu, &place.cpus),
                         (cpu >= 40 && cpu <= 47) || cpu == 60 || cpu == 72 || cpu == 73);

    place = near("1\n", "24-47\n", 0, 23);
    assert_int_equal(place.node, 1);
    assert_int_equal(CPU_COUNT(&place.cpus), 0);
    place = near("0\n", "1020-99999999999999999999\n", 0, CPU_SETSIZE - 1);
    assert_int_equal(CPU_COUNT(&place.cpus), 4);
}

static void n4_a_host_that_names_no_node_is_left_alone(void **state) {
    (void)state;
    const char *nodes[] = {"-1\n", "", "4096\n", NULL};
    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        NumaPlace place = near(nodes[i], "0-7\n", 0, 7);
        assert_int_equal(place.node, -1);
        assert_int_equal(CPU_COUNT(&place.cpus), 0);
    }
}

static void *wait_at(void *barrier) {
    pthread_barrier_wait(barrier);
    return NULL;
}

static void n4_threads_that_already_run_are_moved(void **state) {
    (void)state;
    cpu_set_t allowed, one, found;
    sched_getaffinity(0, sizeof allowed, &allowed);
    if (CPU_COUNT(&allowed) < 2) skip_because("it needs two CPUs");
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    pthread_barrier_t barrier;
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&thread, NULL, wait_at, &barrier);
    numa_bind_threads(&one);
    pthread_getaffinity_np(thread, sizeof found, &found);
    pthread_barrier_wait(&barrier);
    pthread_join(thread, NULL);
    assert_true(CPU_EQUAL(&found, &one));
}

static void n4_memory_prefers_the_node(void **state) {
    (void)state;
    int policy;
    unsigned long nodes[16];
    numa_prefer_memory(0);
    if (syscall(SYS_get_mempolicy, &policy, nodes, 8 * sizeof nodes, NULL, 0) != 0)
        skip_because("this host allows no memory policy");
    assert_int_equal(policy, MPOL_PREFERRED);
    assert_int_equal(nodes[0], 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(n4_a_gpus_cpus_are_its_nodes_within_the_jobs),
        cmocka_unit_test(n4_a_host_that_names_no_node_is_left_alone),
        cmocka_unit_test(n4_threads_that_already_run_are_moved),
        cmocka_unit_test(n4_memory_prefers_the_node),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
