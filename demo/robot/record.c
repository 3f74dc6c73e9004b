/* Records the toy robot's episodes into the current folder as LeRobot v2.1, beside the files of
 * meta/ that never change. */
#include <stdio.h>
#include <string.h>

#include "base/files.h"
#include "demo/robot/scene.h"
#include "demo/robot/table_writer.h"

enum { EPISODES = 40, MAX_FRAMES = 200, RESTING_FRAMES = 4, PATH_BYTES = 100 };

#define TABLES "data/chunk-000"
#define FRAMES "images/observation.images.top/episode_%06d"

typedef struct {
    int frames;
    float state[MAX_FRAMES][JOINTS], action[MAX_FRAMES][JOINTS];
    int64_t frame_index[MAX_FRAMES], episode_index[MAX_FRAMES], task_index[MAX_FRAMES];
} Episode;

static bool perform(Episode *episode, int number, Error *err) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, FRAMES, number);
    bool ok = dir_create(path, err);
    Scene scene = scene_start(number);
    Image picture = {0};
    for (int rested = 0; ok && rested < RESTING_FRAMES; rested += scene.phase == FINISHED) {
        int frame = episode->frames++;
        assert(frame < MAX_FRAMES);
        snprintf(path, sizeof path, FRAMES "/frame_%06d.png", number, frame);
        scene_draw(&picture, &scene);
        ok = image_write_png(path, &picture, err);
        memcpy(episode->state[frame], scene.joints, sizeof scene.joints);
        scene_step(&scene);
        memcpy(episode->action[frame], scene.joints, sizeof scene.joints);
        episode->frame_index[frame] = frame;
        episode->episode_index[frame] = number;
    }
    image_free(&picture);
    return ok;
}

static bool record(Buffer *index, int number, Error *err) {
    Episode episode = {0};
    const TableColumn columns[] = {{"observation.state", JOINTS, episode.state},
                                   {"action", JOINTS, episode.action},
                                   {"frame_index", 0, episode.frame_index},
                                   {"episode_index", 0, episode.episode_index},
                                   {"task_index", 0, episode.task_index}};
    char path[PATH_BYTES];
    snprintf(path, sizeof path, TABLES "/episode_%06d.parquet", number);
    if (!perform(&episode, number, err)) return false;
    buffer_printf(index, "{\"episode_index\": %d, \"length\": %d}\n", number, episode.frames);
    return table_write(path, columns, COUNT_OF(columns), episode.frames, err);
}

int main(void) {
    Error err;
    Buffer index = {0};
    bool ok = dir_create(TABLES, &err);
    for (int number = 0; ok && number < EPISODES; number++) ok = record(&index, number, &err);
    ok = ok && file_write("meta/episodes.jsonl", index.data, index.length, &err);
    buffer_free(&index);
    if (!ok) fprintf(stderr, "%s\n", err.message);
    return ok ? EXIT_DONE : (int)err.code;
}
