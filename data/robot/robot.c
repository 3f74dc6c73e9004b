/* Opens the data sets, stage by stage. */
#include <inttypes.h>
#include <string.h>

#include "data/robot/internal.h"
#include "data/robot/lerobot/selection.h"
#include "data/robot/statistics.h"

static bool check_spec(const RobotSpec *spec, Error *err) {
    if (spec->dataset_count < 1) return refuse(err, "give a LeRobot data set as dataset_path");
    for (int i = 0; spec->weights && i < spec->dataset_count; i++)
        if (!(spec->weights[i] > 0 && spec->weights[i] < 1e30))
            return refuse(err, "the weight of %s is %g, but must be above 0", spec->datasets[i],
                          spec->weights[i]);
    return true;
}

/* Lists as many faults as a message holds. Episodes that share a file often share its fault. */
static bool check_episodes(const Recording *recording, Error *err) {
    Buffer list = {0};
    const Error *last = NULL;
    int64_t faulty = 0, listed = 0;
    for (size_t i = 0; i < recording->episodes.count; i++) {
        const Episode *episode = &recording->episodes.items[i];
        if (!episode->fault) continue;
        faulty++;
        const char *message = episode->fault->message;
        if (last && list.length + strlen(message) > sizeof err->message * 3 / 4) continue;
        listed++;
        if (!last || strcmp(last->message, message) != 0)
            buffer_printf(&list, "\n  episode %" PRId64 ": %s", episode->index, message);
        last = episode->fault;
    }
    if (listed < faulty)
        buffer_printf(&list, "\n  and %" PRId64 " more, which `finetune data` lists",
                      faulty - listed);
    if (last)
        error_set(err, last->code, "%s: %" PRId64 " of its episodes cannot be used:%s",
                  recording->name, faulty, list.data);
    buffer_free(&list);
    return !last;
}

static void list_samples(Robot *robot, const Recording *recording) {
    for (size_t i = 0; i < recording->episodes.count; i++) {
        const Episode *episode = &recording->episodes.items[i];
        if (!episode_is_usable(episode)) continue;
        SampleList *list = episode->role == EPISODE_TRAINING ? &robot->training : &robot->held_out;
        vector_push(&list->episodes, episode);
        vector_push(&list->starts, list->count);
        list->count += modality_samples(&robot->config, episode->length);
    }
}

/* With the model's own statistics nothing is taken from the training episodes, so an evaluation may
 * hold out every one. */
static bool read_dataset(Robot *robot, const RobotSpec *spec, int index, ThreadPool *pool,
                         Error *err) {
    Recording *recording = &robot->recordings[index];
    OrderPart *part = &robot->order.parts[index];
    int64_t held_out = robot->held_out.count;
    recording_read_tables(recording, &robot->config, pool);
    recording_find_footage(recording, pool);
    part->first = robot->training.count;
    list_samples(robot, recording);
    part->count = robot->training.count - part->first;

    bool has_samples = part->count > 0 || (spec->evaluating && robot->kept_statistics &&
                                           robot->held_out.count > held_out);
    if (!(spec->auditing && has_samples) && !check_episodes(recording, err)) return false;
    repository_complete(recording->repository);
    int64_t shortest =
        MAX_EPISODE_FRAMES - modality_samples(&robot->config, MAX_EPISODE_FRAMES) + 1;
    return has_samples || refuse(err,
                                 "%s has no sample to train on: that takes an episode that is not "
                                 "held out and has at least %" PRId64 " frames",
                                 recording->name, shortest);
}

static bool settle_statistics(Robot *robot, ThreadPool *pool, Error *err) {
    Processor *processor = &robot->processor;
    Json *inherited = processor_statistics(processor);
    if (robot->kept_statistics && !inherited)
        return refuse(err,
                      "%s/statistics.json has nothing for %s, so there are no statistics to keep: "
                      "give a model that was trained on that embodiment",
                      processor->dir, processor->tag);
    robot->replaced_statistics = inherited && !robot->kept_statistics;
    Json *statistics = robot->kept_statistics
                           ? json_object_get(inherited)
                           : statistics_compute(&robot->config, robot->training.episodes.items,
                                                robot->training.episodes.count, pool);
    robot->codec = codec_create(&robot->config, processor->codec, statistics, err);
    if (robot->codec) processor_set_tag(processor, &robot->config, statistics);
    json_object_put(statistics);
    if (robot->codec) return true;
    return robot->kept_statistics
               ? error_at(err, "%s/statistics.json: %s", processor->dir, processor->tag)
               : error_at(err, "a recorded rotation is degenerate, such as a rot6d of zeros");
}

/* As long as the usual run from one key frame to the next, so that little is decoded in vain.
 * Longer clips cost memory and variety, so only very long runs get the longest.
 * Images in a table share compressed pages, which cost as a long run does. */
static int64_t clip_length(const Robot *robot) {
    enum { USUAL_CLIP = 16, LONG_RUN = 100 };
    double frames = 0, key_frames = 0;
    for (size_t i = 0; i < robot->training.episodes.count; i++) {
        const Episode *episode = robot->training.episodes.items[i];
        for (int32_t c = 0; episode->length && c < robot->config.video.count; c++) {
            const Footage *footage = &episode->cameras[c];
            double keys_per_frame = footage->images.count ? 1 : 1.0 / USUAL_CLIP;
            if (footage->video)
                keys_per_frame = (double)video_info(footage->video).key_frames /
                                 (double)video_info(footage->video).frames;
            frames += (double)episode->length;
            key_frames += (double)episode->length * keys_per_frame;
        }
    }
    int64_t clip = 1;
    while (clip < USUAL_CLIP && (double)clip * 1.5 * key_frames < frames) clip *= 2;
    return frames > LONG_RUN * key_frames ? ORDER_MAX_CLIP : clip;
}

static void set_shape(Robot *robot) {
    const Layout *layout = &robot->recordings[0].layout;
    RobotShape *shape = &robot->shape;
    shape->tag = robot->processor.tag;
    shape->embodiment_id = robot->processor.embodiment_id;
    shape->state_steps = robot->config.state.steps;
    shape->state_width = robot->processor.max_state_width;
    shape->action_steps = robot->processor.max_horizon;
    shape->action_width = robot->processor.max_action_width;
    shape->horizon = robot->config.action.steps;
    shape->joints = robot->config.action.width;
    shape->state_joints = robot->config.state.width;
    shape->joint_names = (const char *const *)layout->action_names.items;
    shape->state_names = (const char *const *)layout->state_names.items;
    shape->fps = robot->recordings[0].fps;
}

static bool open_robot(Robot *robot, const RobotSpec *spec, ThreadPool *pool, Error *err) {
    if (!robot_describe(robot, spec, err)) return false;
    robot->kept_statistics =
        spec->keep_statistics || (spec->evaluating && processor_statistics(&robot->processor));
    /* Training turns relative actions on, but a model is evaluated as it would be served. */
    if (spec->evaluating && !robot->processor.relative_actions)
        for (int32_t g = 0; g < robot->config.action.count; g++)
            robot->config.action.groups[g].relative = false;
    for (int i = 0; i < spec->dataset_count; i++)
        if (!recording_read_index(&robot->recordings[i], err)) return false;
    if (!select_episodes(robot->recordings, spec, err)) return false;
    for (int i = 0; i < spec->dataset_count; i++)
        if (!read_dataset(robot, spec, i, pool, err)) return false;
    robot->order.count = robot->training.count;
    robot->order.clip = clip_length(robot);
    order_set_shares(&robot->order, spec->weights);
    set_shape(robot);
    robot_choose_rests(robot);
    return robot_prepare_inputs(robot, spec, err) && settle_statistics(robot, pool, err);
}

Robot *robot_open(const RobotSpec *spec, ThreadPool *pool, Error *err) {
    if (!check_spec(spec, err)) return NULL;
    Robot *robot = NEW(Robot);
    robot->dataset_count = spec->dataset_count;
    robot->recordings = NEW_ARRAY(Recording, spec->dataset_count);
    robot->inputs = NEW_ARRAY(Inputs, spec->dataset_count);
    robot->augment = spec->augment;
    robot->auditing = spec->auditing;
    robot->order = (Order){.seed = spec->seed,
                           .shuffle = spec->shuffle,
                           .parts = NEW_ARRAY(OrderPart, spec->dataset_count),
                           .part_count = spec->dataset_count};
    if (open_robot(robot, spec, pool, err)) return robot;
    robot_free(robot);
    return NULL;
}

static void sample_list_free(SampleList *list) {
    free(list->episodes.items);
    free(list->starts.items);
}

void robot_free(Robot *robot) {
    if (!robot) return;
    for (int i = 0; i < robot->dataset_count; i++) {
        Inputs *inputs = &robot->inputs[i];
        for (size_t t = 0; inputs->prompts && t < robot->recordings[i].tasks.count; t++)
            prompt_free(&inputs->prompts[t]);
        free(inputs->prompts);
        free(inputs->image_sizes);
        recording_free(&robot->recordings[i]);
    }
    sample_list_free(&robot->training);
    sample_list_free(&robot->held_out);
    codec_free(robot->codec);
    modality_config_free(&robot->config);
    processor_free(&robot->processor);
    free(robot->order.parts);
    free(robot->inputs);
    free(robot->recordings);
    free(robot);
}

bool robot_download(const RobotSpec *spec, Error *err) {
    ThreadPool *pool = pool_create(1);
    Robot *robot = robot_open(spec, pool, err);
    bool ok = robot != NULL;
    robot_free(robot);
    pool_free(pool);
    return ok;
}

const RobotShape *robot_shape(const Robot *robot) {
    return &robot->shape;
}

RobotFile robot_file(const Robot *robot, int index) {
    assert(index >= 0 && index < ROBOT_FILES);
    return processor_file(&robot->processor, index);
}
