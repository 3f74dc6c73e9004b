/* Hashes values and never paths, so that a data set may move between a run and its resumption.
 * Frames count by their size and number: reading them all would take as long as an epoch. */
#include "base/hash.h"
#include "data/robot/internal.h"

static uint64_t hash_number(double value, uint64_t seed) {
    return hash_bytes(&value, sizeof value, seed);
}

static uint64_t hash_episode(const Robot *robot, const Episode *episode, uint64_t hash) {
    size_t rows = (size_t)episode->length;
    hash =
        hash_bytes(episode->state, rows * (size_t)robot->config.state.width * sizeof(float), hash);
    hash = hash_bytes(episode->action, rows * (size_t)robot->config.action.width * sizeof(float),
                      hash);
    for (int32_t i = 0; i < robot->config.video.count; i++) {
        hash = hash_text(robot->recordings[episode->dataset].layout.cameras.items[i].column, hash);
        hash =
            hash_number(episode->cameras[i].width, hash_number(episode->cameras[i].height, hash));
    }
    const int32_t *tasks = episode->row_tasks ? episode->row_tasks : episode->tasks.items;
    for (size_t i = 0; rows && i < (episode->row_tasks ? rows : episode->tasks.count); i++) {
        const Prompt *prompt = &robot->inputs[episode->dataset].prompts[tasks[i]];
        if (i > 0 && tasks[i] == tasks[i - 1]) continue;
        hash = hash_bytes(prompt->ids, (size_t)prompt->tokens * sizeof *prompt->ids,
                          hash_number((double)i, hash));
    }
    return hash;
}

uint64_t robot_fingerprint(const Robot *robot) {
    const Processor *processor = &robot->processor;
    const ImageSettings *images = &processor->images;
    const double settings[] = {processor->embodiment_id,  robot->order.shuffle,
                               (double)robot->order.clip, robot->augment,
                               images->letterbox,         images->rotation_degrees};
    uint64_t hash =
        hash_bytes(images->jitter, sizeof images->jitter, hash_bytes(settings, sizeof settings, 0));
    for (int i = 0; i < ROBOT_FILES; i++) hash = hash_text(processor->texts[i], hash);
    for (int i = 0; i < robot->dataset_count; i++)
        hash = hash_number((double)robot->order.parts[i].share, hash);
    for (size_t i = 0; i < robot->training.episodes.count; i++)
        hash = hash_episode(robot, robot->training.episodes.items[i], hash);
    return hash;
}
