#include "data/robot/lerobot/recording.h"

#include <string.h>

static bool check_info(Recording *recording, Error *err) {
    const char *version = json_get_string(recording->info, "codebase_version", "");
    if (strncmp(version, "v2.", 3) != 0 && strncmp(version, "v3.", 3) != 0)
        return refuse(err,
                      "codebase_version is \"%s\", and only v2.0, v2.1 and v3.0 are read: "
                      "convert the data set with LeRobot",
                      version);
    recording->version = version[1] - '0';
    recording->fps = json_get_number(recording->info, "fps", 0);
    if (!(recording->fps > 0 && recording->fps <= 1e6))
        return refuse(err, "fps must be a positive number");
    return json_object_is_type(json_get(recording->info, "features"), json_type_object) ||
           refuse(err, "it has no features");
}

bool recording_open(Recording *recording, const char *name, Error *err) {
    recording->name = xstrdup(name);
    recording->repository = repository_open(name, err);
    if (!recording->repository) return false;
    char *path = repository_get(recording->repository, INFO_FILE, err);
    if (!path) return error_at(err, "cannot read %s as a LeRobot data set", name);
    recording->info = json_read_object(path, err);
    bool ok = recording->info && (check_info(recording, err) || error_at(err, "%s", path));
    free(path);
    return ok;
}

static void layout_free(Layout *layout) {
    for (size_t i = 0; i < layout->state.count; i++) free(layout->state.items[i].column);
    for (size_t i = 0; i < layout->action.count; i++) free(layout->action.items[i].column);
    for (size_t i = 0; i < layout->cameras.count; i++) free(layout->cameras.items[i].column);
    free(layout->state.items);
    free(layout->action.items);
    free(layout->cameras.items);
    free(layout->language);
    strings_free(&layout->state_names);
    strings_free(&layout->action_names);
}

static void episode_free(Episode *episode, size_t cameras) {
    for (size_t i = 0; i < cameras; i++) {
        free(episode->cameras[i].file);
        strings_free(&episode->cameras[i].images);
    }
    free(episode->cameras);
    free(episode->fault);
    free(episode->table);
    free(episode->table_path);
    free(episode->tasks.items);
    free(episode->row_tasks);
    free(episode->state);
    free(episode->action);
}

void recording_free(Recording *recording) {
    for (size_t i = 0; i < recording->episodes.count; i++)
        episode_free(&recording->episodes.items[i], recording->layout.cameras.count);
    for (size_t i = 0; i < recording->videos.count; i++) {
        if (recording->videos.items[i].video) video_close(recording->videos.items[i].video);
        free(recording->videos.items[i].path);
    }
    free(recording->episodes.items);
    free(recording->videos.items);
    layout_free(&recording->layout);
    strings_free(&recording->tasks);
    json_object_put(recording->task_places);
    json_object_put(recording->info);
    repository_close(recording->repository);
    free(recording->name);
}

Episode *recording_episode(const Recording *recording, int64_t index) {
    for (size_t low = 0, high = recording->episodes.count; low < high;) {
        size_t middle = (low + high) / 2;
        Episode *episode = &recording->episodes.items[middle];
        if (episode->index == index) return episode;
        if (episode->index < index)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

void episode_add_fault(Episode *episode, const Error *err) {
    Error *earlier = episode->fault;
    episode->fault = NEW(Error);
    error_set(episode->fault, err->code, "%s%s%s", earlier ? earlier->message : "",
              earlier ? "; " : "", err->message);
    free(earlier);
}
