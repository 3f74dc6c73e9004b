/* One LeRobot data set, of version 2.0, 2.1 or 3.0. It is filled in stages, each by a file of this
 * folder, and its episodes then look the same whatever the version.
 *
 * A fault of one episode does not stop a stage. It is kept with the episode, so that all can be
 * listed at once. */
#pragma once

#include "base/threads.h"
#include "data/robot/config/modality.h"
#include "data/robot/lerobot/repository.h"
#include "data/video/video.h"

#define MAX_EPISODE_FRAMES 10000000

typedef struct {
    char *column;
    int32_t start, end;
} Slice;

typedef VECTOR(Slice) Slices;

typedef struct {
    char *column;
    bool is_video;
} Camera;

/* Where the modality config's keys are, by meta/modality.json. */
typedef struct {
    Slices state, action;
    VECTOR(Camera) cameras;
    char *language; /* the column of task indices; NULL to draw from each episode's tasks */
    Strings state_names, action_names;
} Layout;

/* One camera's frames of one episode: in a video, in files of their own, or else in the table. */
typedef struct {
    char *file;                      /* a video's name in the data set */
    double from_seconds, to_seconds; /* in version 3 */
    const char *path;                /* of the video or the table */
    const Video *video;
    int64_t first;        /* the frame or row of the episode's start */
    int64_t extra_frames; /* that the video has beyond the episode's rows */
    Strings images;
    int width, height;
} Footage;

typedef enum { EPISODE_UNUSED, EPISODE_TRAINING, EPISODE_HELD_OUT } EpisodeRole;

typedef struct {
    int32_t dataset;
    int64_t index, length;
    EpisodeRole role;
    Error *fault;

    char *table, *table_path; /* its Parquet file's name in the data set, and path */
    int64_t first_row;
    VECTOR(int32_t) tasks; /* as places in the recording's */
    int32_t *row_tasks;    /* likewise, if there is a language column */
    float *state, *action; /* (length, joints) */
    Footage *cameras;
} Episode;

typedef struct {
    char *path;
    Video *video;
} VideoFile;

typedef struct {
    char *name;
    Repository *repository;
    Json *info;
    int version; /* 2 or 3 */
    double fps;
    Layout layout;
    Strings tasks;
    Json *task_places;        /* {task index: place in `tasks`} */
    VECTOR(Episode) episodes; /* by index */
    VECTOR(VideoFile) videos;
} Recording;

/* The stages, in order. A recording starts as {0}, and is freed whatever the result. */
bool recording_open(Recording *recording, const char *name, Error *err);
/* Sets the widths of the config's groups, or checks them if another data set has. */
bool recording_read_layout(Recording *recording, ModalityConfig *config, Json *modality_file,
                           Error *err);
bool recording_read_index(Recording *recording, Error *err);
/* These two skip the episodes that are unused. */
void recording_read_tables(Recording *recording, const ModalityConfig *config, ThreadPool *pool);
void recording_find_footage(Recording *recording, ThreadPool *pool);

void recording_free(Recording *recording);

Episode *recording_episode(const Recording *recording, int64_t index); /* NULL if it has none */
void episode_add_fault(Episode *episode, const Error *err);

static inline bool episode_is_usable(const Episode *episode) {
    return episode->role != EPISODE_UNUSED && !episode->fault;
}

/* The state that a sample's relative actions start from: that of its last time step. */
static inline const float *episode_state(const Episode *episode, const ModalityConfig *config,
                                         int64_t frame) {
    const Modality *state = &config->state;
    return episode->state + modality_row(state, frame, state->steps - 1) * state->width;
}
