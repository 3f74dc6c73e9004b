#include "data/robot/samples.h"

#include <inttypes.h>
#include <string.h>

#include "data/robot/internal.h"
#include "data/robot/lerobot/frames.h"

/* One time step of one sample. */
typedef struct {
    const Episode *episode;
    int64_t row;
    int32_t step;
    SampleResult *result;
} Need;

struct SampleMaker {
    const Robot *robot;
    RobotSplit split;
    ImagePipeline *pipeline;
    FrameReader *readers; /* one for each camera */
    VECTOR(Need) needs;
};

static size_t sample_floats(const RobotShape *shape) {
    return (size_t)shape->state_steps * (size_t)shape->state_width +
           2 * (size_t)shape->action_steps * (size_t)shape->action_width;
}

size_t sample_bytes(const Robot *robot) {
    return sizeof(RobotSample) + sample_floats(&robot->shape) * sizeof(float) +
           3 * (size_t)robot->shape.max_pixels;
}

SampleMaker *sample_maker_create(const Robot *robot, RobotSplit split) {
    SampleMaker *maker = NEW(SampleMaker);
    *maker = (SampleMaker){.robot = robot,
                           .split = split,
                           .pipeline = image_pipeline_create(),
                           .readers = NEW_ARRAY(FrameReader, robot->config.video.count)};
    return maker;
}

void sample_maker_free(SampleMaker *maker) {
    for (int32_t i = 0; i < maker->robot->config.video.count; i++)
        frame_reader_free(&maker->readers[i]);
    image_pipeline_free(maker->pipeline);
    free(maker->readers);
    free(maker->needs.items);
    free(maker);
}

/* All but the pixels, in one allocation with room for them. */
static RobotSample *start_sample(const Robot *robot, RobotSplit split, int64_t position) {
    const RobotShape *shape = &robot->shape;
    const Modality *state = &robot->config.state, *action = &robot->config.action;
    RobotSample *sample = xmalloc(sample_bytes(robot));
    *sample = (RobotSample){.position = position,
                            .pick = robot_pick(robot, split, position),
                            .embodiment_id = shape->embodiment_id};
    sample->state = memset(sample + 1, 0, sample_floats(shape) * sizeof(float));
    sample->action = sample->state + shape->state_steps * shape->state_width;
    sample->action_mask = sample->action + shape->action_steps * shape->action_width;
    sample->pixels = (uint8_t *)(sample->state + sample_floats(shape));

    const RobotPick *pick = &sample->pick;
    const Episode *episode = pick_episode(robot, pick);
    for (int32_t step = 0; step < state->steps; step++)
        codec_encode_state(sample->state + step * shape->state_width, robot->codec,
                           episode->state + modality_row(state, pick->frame, step) * state->width);
    for (int32_t step = 0; step < action->steps; step++) {
        codec_encode_action(sample->action + step * shape->action_width, robot->codec, step,
                            episode->action +
                                modality_row(action, pick->frame, step) * action->width,
                            pick->raw_state);
        for (int32_t i = 0; i < action->width; i++)
            sample->action_mask[step * shape->action_width + i] = 1;
    }
    return sample;
}

static int by_place_in_footage(const void *a, const void *b) {
    const Need *left = a, *right = b;
    int64_t order = left->episode->dataset - right->episode->dataset;
    if (!order) order = left->episode->index - right->episode->index;
    if (!order) order = left->row - right->row;
    return (order > 0) - (order < 0);
}

static void place_image(SampleMaker *maker, RobotSample *sample, int32_t image,
                        const Image *frame) {
    const RobotImageSize *sizes = sample->pick.image_sizes;
    ImageDraw draw = robot_draw(maker->robot, maker->split, sample->position);
    const Image *prepared =
        image_prepare(maker->pipeline, frame, &maker->robot->processor.images, &draw);
    assert(prepared->width == sizes[image].width && prepared->height == sizes[image].height);
    uint8_t *pixels = sample->pixels;
    for (int32_t i = 0; i < image; i++) pixels += 3 * sizes[i].height * sizes[i].width;
    memcpy(pixels, prepared->pixels, image_bytes(prepared));
}

static void spoil(SampleResult *result, const Error *err) {
    free(result->sample);
    result->sample = NULL;
    result->error = memcpy(xmalloc(sizeof *err), err, sizeof *err);
}

static void film(SampleMaker *maker, int32_t camera) {
    FrameReader *reader = &maker->readers[camera];
    const Need *read = NULL;
    for (size_t i = 0; i < maker->needs.count; i++) {
        const Need *need = &maker->needs.items[i];
        if (need->result->error) continue;
        const Recording *recording = &maker->robot->recordings[need->episode->dataset];
        Error err;
        if ((read && by_place_in_footage(read, need) == 0) ||
            frame_read(reader, &recording->layout.cameras.items[camera],
                       &need->episode->cameras[camera], need->row, &err)) {
            read = need;
            place_image(maker, need->result->sample,
                        need->step * maker->robot->config.video.count + camera, &reader->image);
        } else {
            read = NULL;
            error_prepend(&err, "%s: episode %" PRId64 ", frame %" PRId64, recording->name,
                          need->episode->index, need->row);
            spoil(need->result, &err);
        }
    }
}

static int64_t frames_decoded(const FrameReader *reader) {
    return reader->decoder ? video_packets_decoded(reader->decoder) : 0;
}

int64_t samples_make(SampleResult *results, SampleMaker *maker, const int64_t *positions,
                     int count) {
    const Modality *video = &maker->robot->config.video;
    maker->needs.count = 0;
    for (int i = 0; i < count; i++) {
        results[i] =
            (SampleResult){.sample = start_sample(maker->robot, maker->split, positions[i])};
        const RobotPick *pick = &results[i].sample->pick;
        for (int32_t step = 0; step < video->steps; step++)
            vector_push(&maker->needs,
                        (Need){pick_episode(maker->robot, pick),
                               modality_row(video, pick->frame, step), step, &results[i]});
    }
    qsort(maker->needs.items, maker->needs.count, sizeof(Need), by_place_in_footage);
    int64_t decoded = 0;
    for (int32_t camera = 0; camera < video->count; camera++) {
        decoded -= frames_decoded(&maker->readers[camera]);
        film(maker, camera);
        decoded += frames_decoded(&maker->readers[camera]);
    }
    return decoded;
}
