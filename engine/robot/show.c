#include "engine/robot/show.h"

#include <inttypes.h>
#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "data/robot/inspect.h"

enum { SAMPLES_SHOWN = 3, SAMPLES_DRAWN = 24 };

static void print_json(const RobotShape *shape, const RobotPick *pick) {
    Json *line = json_object_new_object(), *state = json_object_new_array();
    for (int32_t i = 0; i < shape->state_joints; i++)
        json_object_array_add(state, json_number(pick->raw_state[i]));
    json_set_int(line, "dataset", pick->dataset);
    json_set_int(line, "episode", pick->episode);
    json_set_int(line, "frame", pick->frame);
    json_set_string(line, "task", pick->task);
    json_set_string(line, "text", pick->text);
    json_set(line, "state", state);
    json_set(line, "input_ids", json_int_array(pick->ids, (size_t)pick->tokens));
    log_result("%s", json_compact(line));
    json_object_put(line);
}

static void print_plain(const char *text) {
    Buffer safe = {0};
    buffer_append_printable(&safe, text, strlen(text));
    log_result("%s", buffer_text(&safe));
    buffer_free(&safe);
}

static void print_text(const RobotShape *shape, const RobotPick *pick) {
    Buffer text = {0};
    buffer_printf(&text, "--- episode %" PRId64 ", frame %" PRId64 ": %d tokens\n%s\n",
                  pick->episode, pick->frame, pick->tokens, pick->text);
    for (int32_t i = 0; i < shape->state_joints; i++)
        buffer_printf(&text, "%s%s %.4g", i ? ", " : "", shape->state_names[i], pick->raw_state[i]);
    print_plain(text.data);
    buffer_free(&text);
}

/* A bad frame is for the audit to report, which lists them all. */
static void draw_sheet(const Job *job) {
    char *path = path_join(job->config->output_dir, "contact_sheet.png");
    Error err;
    if (dir_create(job->config->output_dir, &err) &&
        robot_contact_sheet(job->robot, path, SAMPLES_DRAWN, job->pool, &err))
        log_note("What the model sees is in %s", path);
    else
        log_warning("there is no contact sheet: %s", err.message);
    free(path);
}

bool robot_show(const Job *job, Error *err) {
    bool as_json = job->config->json;
    int64_t count = robot_count(job->robot, ROBOT_TRAINING);
    for (int64_t at = 0; at < (as_json ? count : min_i64(count, SAMPLES_SHOWN)); at++) {
        RobotPick pick = robot_pick(job->robot, ROBOT_TRAINING, at);
        (as_json ? print_json : print_text)(robot_shape(job->robot), &pick);
    }
    draw_sheet(job);

    Strings findings = {0};
    bool sound = robot_audit(&findings, job->robot, job->pool);
    for (size_t i = 0; i < findings.count; i++) log_warning("%s", findings.items[i]);
    if (!findings.count) log_note("No constant joints, frozen video or mismatched lengths");
    strings_free(&findings);
    return sound || refuse(err, "training would stop at the faults above: mend those episodes, or "
                                "choose the others with --episodes");
}
