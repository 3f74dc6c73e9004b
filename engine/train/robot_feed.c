#include "engine/robot/batches.h"
#include "engine/train/feed.h"

typedef struct {
    Feed feed;
    const Job *job;
    RobotBatches *batches;
} RobotFeed;

static void start(Feed *feed, int64_t first_row, int64_t rows_per_step, int64_t steps) {
    RobotFeed *robot = (RobotFeed *)feed;
    robot->batches =
        robot_batches_start(robot->job, &(RobotBatchesSpec){.split = ROBOT_TRAINING,
                                                            .first = first_row,
                                                            .count = rows_per_step * steps,
                                                            .batch = rows_per_step});
}

static bool take(Feed *feed, StepExamples *step, int64_t first_row, int64_t rows, uint64_t step_key,
                 Error *err) {
    const RobotFeed *robot = (RobotFeed *)feed;
    const RobotShape *shape = robot_shape(robot->job->robot);
    for (int64_t at = first_row; at < first_row + rows; at++)
        step->tokens += robot_pick(robot->job->robot, ROBOT_TRAINING, at).tokens;
    step->targets += rows * shape->horizon * shape->joints;
    return robot_batches_next(robot->batches, &step->sequences, step_key, err);
}

static void release(Feed *feed) {
    robot_batches_stop(((RobotFeed *)feed)->batches);
    free(feed);
}

Feed *robot_feed_create(const Job *job) {
    RobotFeed *robot = NEW(RobotFeed);
    *robot = (RobotFeed){
        {robot_count(job->robot, ROBOT_TRAINING), .spans_epochs = true, start, take, release},
        job,
        NULL};
    return &robot->feed;
}
