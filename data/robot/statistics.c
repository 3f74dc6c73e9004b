/* A task gathers one group's values, joint by joint: those of every row, or for a relative action
 * those of one step of every sample. So a thread holds no more than the tables do. */
#include "data/robot/statistics.h"

#include <math.h>

#include "base/random.h"
#include "data/robot/codec.h"

enum { MIN, MAX, MEAN, STD, Q01, Q99, STATISTICS };
static const char *const statistic_names[STATISTICS] = {"min", "max", "mean", "std", "q01", "q99"};

typedef enum { STATE, ACTION, RELATIVE_ACTION, SECTIONS } Section;
static const char *const section_names[SECTIONS] = {"state", "action", "relative_action"};

typedef struct {
    Section section;
    const Group *group;
    int32_t step;
    float (*results)[STATISTICS]; /* for each joint */
} Task;

typedef struct {
    const ModalityConfig *config;
    const Episode *const *episodes;
    size_t count;
    VECTOR(Task) tasks;
} Work;

/* Hoare's selection: puts the k-th smallest value at k, and none smaller after it. */
static void select_nth(float *values, int64_t count, int64_t k) {
    for (int64_t low = 0, high = count - 1; low < high;) {
        uint64_t draw = random_at((uint64_t)low, (uint64_t)high);
        float pivot = values[low + (int64_t)(draw % (uint64_t)(high - low + 1))];
        int64_t i = low, j = high;
        while (i <= j) {
            while (values[i] < pivot) i++;
            while (values[j] > pivot) j--;
            if (i > j) break;
            float swapped = values[i];
            values[i++] = values[j];
            values[j--] = swapped;
        }
        if (k > j) low = i;
        if (k < i) high = j;
    }
}

static float quantile(float *values, int64_t count, double q) {
    double place = q * (double)(count - 1);
    int64_t k = (int64_t)place;
    select_nth(values, count, k);
    float next = values[count - 1];
    for (int64_t i = k + 1; i < count; i++) next = values[i] < next ? values[i] : next;
    return (float)(values[k] + (place - (double)k) * ((double)next - values[k]));
}

static void summarize(float out[STATISTICS], float *values, int64_t count) {
    double sum = 0, squares = 0;
    out[MIN] = out[MAX] = values[0];
    for (int64_t i = 0; i < count; i++) {
        sum += values[i];
        if (values[i] < out[MIN]) out[MIN] = values[i];
        if (values[i] > out[MAX]) out[MAX] = values[i];
    }
    double mean = out[MIN] == out[MAX] ? out[MIN] : sum / (double)count;
    for (int64_t i = 0; i < count; i++) squares += (values[i] - mean) * (values[i] - mean);
    out[MEAN] = (float)mean;
    out[STD] = (float)sqrt(squares / (double)count);
    out[Q01] = quantile(values, count, 0.01);
    out[Q99] = quantile(values, count, 0.99);
}

static int64_t rows_of(const ModalityConfig *config, const Task *task, const Episode *episode) {
    return task->section == RELATIVE_ACTION ? modality_samples(config, episode->length)
                                            : episode->length;
}

static void read_row(double *out, const ModalityConfig *config, const Task *task,
                     const Episode *episode, int64_t frame) {
    const Modality *state = &config->state, *action = &config->action;
    const Group *group = task->group;
    bool relative = task->section == RELATIVE_ACTION;
    int64_t row = relative ? modality_row(action, frame, task->step) : frame;
    const float *raw = task->section == STATE ? episode->state + row * state->width
                                              : episode->action + row * action->width;
    for (int32_t i = 0; i < group->width; i++) out[i] = raw[group->offset + i];
    if (relative)
        pose_to_relative(out, episode_state(episode, config, frame) + group->state->offset,
                         group->format, group->width);
}

static void run_task(void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    Task *task = &work->tasks.items[index];
    int32_t width = task->group->width;
    int64_t rows = 0, at = 0;
    for (size_t e = 0; e < work->count; e++) rows += rows_of(work->config, task, work->episodes[e]);
    float *joints = NEW_ARRAY(float, rows *width); /* (width, rows) */
    double values[CODEC_MAX_JOINTS] = {0};
    for (size_t e = 0; e < work->count; e++) {
        int64_t frames = rows_of(work->config, task, work->episodes[e]);
        for (int64_t frame = 0; frame < frames; frame++, at++) {
            read_row(values, work->config, task, work->episodes[e], frame);
            for (int32_t i = 0; i < width; i++) joints[i * rows + at] = (float)values[i];
        }
    }
    task->results = xcalloc((size_t)width, sizeof *task->results);
    for (int32_t i = 0; i < width; i++) summarize(task->results[i], joints + i * rows, rows);
    free(joints);
}

static void store(Json *section, const Task *task) {
    const char *key = task->group->key;
    if (task->step == 0) json_set(section, key, json_object_new_object());
    Json *six = json_get(section, key);
    for (int s = 0; s < STATISTICS; s++) {
        Json *row = json_object_new_array();
        for (int32_t i = 0; i < task->group->width; i++)
            json_object_array_add(row, json_number(task->results[i][s]));
        if (task->step == 0)
            json_set(six, statistic_names[s],
                     task->section == RELATIVE_ACTION ? json_object_new_array() : row);
        if (task->section == RELATIVE_ACTION)
            json_object_array_add(json_get(six, statistic_names[s]), row);
    }
}

Json *statistics_compute(const ModalityConfig *config, const Episode *const *episodes, size_t count,
                         ThreadPool *pool) {
    Work work = {.config = config, .episodes = episodes, .count = count};
    Json *statistics = json_object_new_object();
    for (Section section = 0; section < SECTIONS; section++) {
        json_set(statistics, section_names[section], json_object_new_object());
        const Modality *modality = section == STATE ? &config->state : &config->action;
        for (const Group *g = modality->groups; g < modality->groups + modality->count; g++) {
            int32_t steps = section != RELATIVE_ACTION ? 1 : g->relative ? modality->steps : 0;
            for (int32_t step = 0; step < steps; step++)
                vector_push(&work.tasks, (Task){section, g, step, NULL});
        }
    }
    pool_run(pool, (int64_t)work.tasks.count, run_task, &work);
    for (size_t i = 0; i < work.tasks.count; i++) {
        store(json_get(statistics, section_names[work.tasks.items[i].section]),
              &work.tasks.items[i]);
        free(work.tasks.items[i].results);
    }
    free(work.tasks.items);
    return statistics;
}
