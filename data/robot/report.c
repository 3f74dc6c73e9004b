/* What a person should know about the data before a run. */
#include <inttypes.h>

#include "base/log.h"
#include "data/robot/internal.h"

enum { MAX_WARNINGS = 5 };

static void note_flat(Strings *notes, const Robot *robot, bool is_state) {
    const RobotShape *shape = &robot->shape;
    Buffer names = {0};
    for (int32_t i = 0; i < (is_state ? shape->state_joints : shape->joints); i++)
        if ((is_state ? codec_state_is_flat : codec_action_is_flat)(robot->codec, i))
            buffer_printf(&names, "%s%s", names.length ? ", " : "",
                          (is_state ? shape->state_names : shape->joint_names)[i]);
    if (names.length)
        vector_push(
            notes,
            is_state
                ? xformat("constant state joints, which tell the model nothing: %s", names.data)
                : xformat("constant action joints, which the model will not learn to move: %s",
                          names.data));
    buffer_free(&names);
}

void robot_note_constant_joints(Strings *notes, const Robot *robot) {
    note_flat(notes, robot, true);
    note_flat(notes, robot, false);
}

static void note_episode(Strings *notes, const Robot *robot, const Recording *recording,
                         const Episode *episode) {
    char *place = xformat("%s: episode %" PRId64, recording->name, episode->index);
    if (episode->fault)
        vector_push(notes, xformat("%s cannot be used: %s", place, episode->fault->message));
    else if (modality_samples(&robot->config, episode->length) == 0)
        vector_push(notes, xformat("%s has %" PRId64 " frames, too few for one sample", place,
                                   episode->length));
    for (int32_t i = 0; !episode->fault && i < robot->config.video.count; i++) {
        const Footage *footage = &episode->cameras[i];
        if (footage->extra_frames > 0)
            vector_push(notes, xformat("%s has %" PRId64 " rows but %" PRId64
                                       " frames in %s; the last frames are not used",
                                       place, episode->length,
                                       episode->length + footage->extra_frames, footage->path));
    }
    free(place);
}

void robot_note_lengths(Strings *notes, const Robot *robot) {
    for (const Recording *r = robot->recordings; r < robot->recordings + robot->dataset_count; r++)
        for (size_t i = 0; i < r->episodes.count; i++)
            if (r->episodes.items[i].role != EPISODE_UNUSED)
                note_episode(notes, robot, r, &r->episodes.items[i]);
}

static void report_dataset(const Robot *robot, int index) {
    const Recording *recording = &robot->recordings[index];
    const OrderPart *part = &robot->order.parts[index];
    int64_t episodes[EPISODE_HELD_OUT + 1] = {0};
    for (size_t i = 0; i < recording->episodes.count; i++)
        if (episode_is_usable(&recording->episodes.items[i]))
            episodes[recording->episodes.items[i].role]++;
    Buffer line = {0};
    buffer_printf(&line,
                  "%s: LeRobot %s, %" PRId64 " samples from %" PRId64
                  " of %zu episodes, and %" PRId64 " held out",
                  recording->name, json_get_string(recording->info, "codebase_version", ""),
                  part->count, episodes[EPISODE_TRAINING], recording->episodes.count,
                  episodes[EPISODE_HELD_OUT]);
    if (robot->dataset_count > 1 && robot->order.count)
        buffer_printf(&line, "; %.1f%% of the mix",
                      100.0 * (double)part->share / (double)robot->order.count);
    log_note("%s", line.data);
    buffer_free(&line);
}

static void warn(const Robot *robot) {
    Strings notes = {0};
    robot_note_constant_joints(&notes, robot);
    robot_note_lengths(&notes, robot);
    for (size_t i = 0; i < notes.count && i < MAX_WARNINGS; i++) log_warning("%s", notes.items[i]);
    if (notes.count > MAX_WARNINGS)
        log_warning("and %zu more, which `finetune data` lists", notes.count - MAX_WARNINGS);
    strings_free(&notes);
}

void robot_report(const Robot *robot) {
    const RobotShape *shape = &robot->shape;
    for (int i = 0; i < robot->dataset_count; i++) report_dataset(robot, i);
    log_note(
        "%s: %d images and up to %d tokens a sample, %d state values, %d steps of %d action values",
        shape->tag, shape->images, shape->max_tokens, shape->state_joints, shape->horizon,
        shape->joints);
    log_note("%s", robot->processor.images.letterbox
                       ? "images are letterboxed, as Isaac-GR00T serves them since February 2026; "
                         "for its December 2025 release use --no-letterbox"
                       : "images are not letterboxed, as Isaac-GR00T's December 2025 release "
                         "serves them; for later ones use --letterbox");
    if (robot->kept_statistics) log_note("statistics are the model's own for %s", shape->tag);
    if (robot->replaced_statistics)
        log_note("statistics come from this data, and replace the model's own for %s; "
                 "--keep_statistics keeps those",
                 shape->tag);

    if (!robot->auditing) warn(robot);
}
