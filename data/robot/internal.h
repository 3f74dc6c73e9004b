/* A Robot, as the files of this folder see it. */
#pragma once

#include "data/robot/config/processor.h"
#include "data/robot/lerobot/recording.h"
#include "data/robot/order.h"
#include "data/robot/prompt.h"

/* A data set, and what the model makes of it. */
typedef struct {
    RobotImageSize *image_sizes; /* of a sample; NULL if it has none */
    Prompt *prompts;             /* for each of the recording's tasks; those unused are empty */
} Inputs;

/* Numbers the samples of some episodes in a row. */
typedef struct {
    VECTOR(const Episode *) episodes;
    VECTOR(int64_t) starts; /* each one's first sample */
    int64_t count;
} SampleList;

struct Robot {
    Processor processor;
    ModalityConfig config;
    Codec *codec;
    RobotShape shape;
    int dataset_count;
    Recording *recordings;
    Inputs *inputs;
    SampleList training, held_out;
    Order order;
    bool augment, auditing;
    bool kept_statistics, replaced_statistics;
    bool rests_at_zero[MODALITY_MAX_KEYS]; /* for each action group: how it holds still */
};

/* The stages of robot_open. */
bool robot_describe(Robot *robot, const RobotSpec *spec, Error *err);
bool robot_prepare_inputs(Robot *robot, const RobotSpec *spec, Error *err);
void robot_choose_rests(Robot *robot);

/* Positions with the same clip are cheapest decoded together, and lie within a window's length. */
int64_t robot_clip(const Robot *robot, RobotSplit split, int64_t position);
int64_t robot_window(const Robot *robot, RobotSplit split);
ImageDraw robot_draw(const Robot *robot, RobotSplit split, int64_t position);

static inline const Episode *pick_episode(const Robot *robot, const RobotPick *pick) {
    return recording_episode(&robot->recordings[pick->dataset], pick->episode);
}

/* Each appends sentences for a person. */
void robot_note_constant_joints(Strings *notes, const Robot *robot);
void robot_note_lengths(Strings *notes, const Robot *robot);
