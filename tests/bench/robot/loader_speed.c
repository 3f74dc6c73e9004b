/* Prints the training samples that the loader makes a second, shuffled and augmented:
 *
 *   loader_speed MODEL DATASET MODALITY_CONFIG WORKERS SECONDS
 *
 * Samples are counted when made. They are taken up to a window later, at the same rate. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "data/robot/loader.h"

static int64_t every_position(void *context, int64_t n) {
    (void)context;
    return n;
}

static bool measure(const Robot *robot, int workers, double seconds, Error *err) {
    RobotLoaderSpec spec = {
        .split = ROBOT_TRAINING, .positions = every_position, .workers = workers};
    double start = clock_seconds();
    RobotLoader *loader = robot_loader_start(robot, &spec);
    bool ok = true;
    while (ok && clock_seconds() - start < seconds) {
        RobotSample *sample = robot_loader_take(loader, err);
        ok = sample;
        free(sample);
    }
    printf("%.1f\n", (double)robot_loader_stats(loader).samples / (clock_seconds() - start));
    robot_loader_stop(loader);
    return ok;
}

int main(int argc, const char **argv) {
    if (argc != 6) fatal("the usage is at the top of %s", __FILE__);
    RobotSpec spec = {.model_dir = argv[1],
                      .datasets = &argv[2],
                      .dataset_count = 1,
                      .modality_config_path = argv[3],
                      .shuffle = true,
                      .augment = true,
                      .letterbox = true};
    Error err;
    ThreadPool *pool = pool_create(1);
    Robot *robot = robot_open(&spec, pool, &err);
    if (!robot || !measure(robot, (int)strtol(argv[4], NULL, 10), strtod(argv[5], NULL), &err))
        fatal("%s", err.message);
    robot_free(robot);
    pool_free(pool);
    return EXIT_DONE;
}
