/* Watches all the video for a camera that has stopped. A stuck frame is encoded anew at every key
 * frame, so frames are compared by the means of a grid of cells, which that barely moves. A still
 * picture is suspect only while the robot moves. */
#include <inttypes.h>
#include <math.h>

#include "base/log.h"
#include "data/robot/inspect.h"
#include "data/robot/internal.h"
#include "data/robot/lerobot/frames.h"

enum { GRID = 32, STILL_LEVELS = 2, MIN_FROZEN_FRAMES = 5 };
#define FROZEN_SECONDS 1.0
#define MOVING_SHARE 0.1 /* of a joint's range in the episode */

typedef struct {
    float cells[GRID][GRID];
} Thumbnail;

typedef struct {
    const Episode *episode;
    int32_t camera;
    Strings findings;
    bool unreadable;
} Task;

typedef struct {
    const Robot *robot;
    VECTOR(Task) tasks;
} Work;

static void shrink(Thumbnail *out, const Image *image) {
    for (int row = 0; row < GRID; row++) {
        int top = row * image->height / GRID, bottom = (row + 1) * image->height / GRID;
        for (int column = 0; column < GRID; column++) {
            int left = 3 * (column * image->width / GRID),
                right = 3 * ((column + 1) * image->width / GRID);
            uint32_t sum = 0;
            for (int y = top; y < bottom; y++)
                for (int x = left; x < right; x++) sum += image_row(image, y)[x];
            out->cells[row][column] =
                (float)sum / (float)max_i64((bottom - top) * (right - left), 1);
        }
    }
}

static bool look_alike(const Thumbnail *a, const Thumbnail *b) {
    for (int row = 0; row < GRID; row++)
        for (int column = 0; column < GRID; column++)
            if (fabsf(a->cells[row][column] - b->cells[row][column]) > STILL_LEVELS) return false;
    return true;
}

static float joint_range(const float *joint, int32_t stride, int64_t first, int64_t end) {
    float low = INFINITY, high = -INFINITY;
    for (int64_t row = first; row < end; row++) {
        low = fminf(low, joint[row * stride]);
        high = fmaxf(high, joint[row * stride]);
    }
    return high - low;
}

static bool robot_moves(const Episode *episode, int32_t joints, int64_t first, int64_t end) {
    for (int32_t i = 0; i < joints; i++) {
        float whole = joint_range(episode->state + i, joints, 0, episode->length);
        if (joint_range(episode->state + i, joints, first, end) > MOVING_SHARE * whole) return true;
    }
    return false;
}

static void judge_still_run(const Robot *robot, Task *task, int64_t first, int64_t end) {
    const Episode *episode = task->episode;
    const Recording *recording = &robot->recordings[episode->dataset];
    int64_t frames = end - first;
    bool is_long = (double)frames >= FROZEN_SECONDS * recording->fps || frames == episode->length;
    if (frames < MIN_FROZEN_FRAMES || !is_long ||
        !robot_moves(episode, robot->shape.state_joints, first, end))
        return;
    vector_push(&task->findings,
                xformat("%s: episode %" PRId64 ": the camera \"%s\" is frozen from frame %" PRId64
                        " to %" PRId64 ", while the robot moves",
                        recording->name, episode->index,
                        robot->config.video.groups[task->camera].key, first, end - 1));
}

static void watch(void *context, int64_t index, int thread) {
    const Work *work = context;
    Task *task = &work->tasks.items[index];
    const Episode *episode = task->episode;
    const Recording *recording = &work->robot->recordings[episode->dataset];
    if (thread == 0) log_status("watching video %" PRId64 " of %zu", index + 1, work->tasks.count);
    FrameReader reader = {0};
    Thumbnail still, now;
    int64_t still_since = 0, frame = 0;
    for (Error err; frame < episode->length; frame++) {
        if (!frame_read(&reader, &recording->layout.cameras.items[task->camera],
                        &episode->cameras[task->camera], frame, &err)) {
            vector_push(&task->findings,
                        xformat("%s: episode %" PRId64 ", frame %" PRId64 " cannot be read: %s",
                                recording->name, episode->index, frame, err.message));
            task->unreadable = true;
            break;
        }
        shrink(&now, &reader.image);
        if (frame > 0 && look_alike(&still, &now)) continue;
        judge_still_run(work->robot, task, still_since, frame);
        still = now;
        still_since = frame;
    }
    judge_still_run(work->robot, task, still_since, frame);
    frame_reader_free(&reader);
}

static bool has_faulty_episodes(const Robot *robot) {
    for (const Recording *r = robot->recordings; r < robot->recordings + robot->dataset_count; r++)
        for (size_t i = 0; i < r->episodes.count; i++)
            if (r->episodes.items[i].fault) return true;
    return false;
}

bool robot_audit(Strings *findings, const Robot *robot, ThreadPool *pool) {
    robot_note_constant_joints(findings, robot);
    robot_note_lengths(findings, robot);
    Work work = {.robot = robot};
    const SampleList *lists[] = {&robot->training, &robot->held_out};
    for (size_t l = 0; l < COUNT_OF(lists); l++)
        for (size_t i = 0; i < lists[l]->episodes.count; i++)
            for (int32_t camera = 0; camera < robot->config.video.count; camera++)
                vector_push(&work.tasks,
                            (Task){.episode = lists[l]->episodes.items[i], .camera = camera});
    pool_run(pool, (int64_t)work.tasks.count, watch, &work);
    log_status_clear();
    bool sound = !has_faulty_episodes(robot);
    for (size_t i = 0; i < work.tasks.count; i++) {
        Strings *found = &work.tasks.items[i].findings;
        for (size_t f = 0; f < found->count; f++) vector_push(findings, found->items[f]);
        free(found->items);
        sound &= !work.tasks.items[i].unreadable;
    }
    free(work.tasks.items);
    return sound;
}
