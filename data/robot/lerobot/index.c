/* The lists of tasks and episodes, and the names of each episode's files. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/files.h"
#include "data/robot/lerobot/recording.h"
#include "data/robot/lerobot/rows.h"

typedef struct {
    Recording *recording;
    Json *places; /* {task: its place} */
} Index;

/* ---- File names ---- */

/* Appends a field such as {name} or {name:03d}, and moves past it. */
static bool append_field(Buffer *path, const char **at, const Json *fields) {
    size_t length = strcspn(*at + 1, ":}");
    char *name = xstrndup(*at + 1, length), *end = (char *)*at + 1 + length;
    Json *value = json_get(fields, name);
    free(name);
    long digits = *end == ':' && end[1] == '0' ? strtol(end + 1, &end, 10) : 0;
    end += strspn(end, ":d");
    if (!value || *end != '}' || digits > 20) return false;
    if (json_is_number(value))
        buffer_printf(path, "%0*" PRId64, (int)digits, json_object_get_int64(value));
    else
        buffer_puts(path, json_object_get_string(value));
    *at = end + 1;
    return true;
}

static bool fill_pattern(char **out, const Recording *recording, const char *key,
                         const Json *fields, Error *err) {
    const char *pattern = json_get_string(recording->info, key, ""), *at = pattern;
    Buffer path = {0};
    bool ok = *pattern;
    while (ok && *at) {
        if (*at == '{')
            ok = append_field(&path, &at, fields);
        else
            buffer_putc(&path, *at++);
    }
    *out = xstrdup(buffer_text(&path));
    buffer_free(&path);
    return ok ||
           refuse(err, "cannot make a file name from the %s \"%s\" of " INFO_FILE, key, pattern);
}

/* Version 3 has columns such as "data/file_index" and "videos/CAMERA/file_index". */
static double file_number(const Json *row, const char *camera, const char *name) {
    char *key = camera ? xformat("videos/%s/%s", camera, name) : xformat("data/%s", name);
    double value = json_get_number(row, key, -1);
    free(key);
    return value;
}

/* A camera's video, or with no camera the table. */
static bool name_file(char **out, const Recording *recording, const Json *row, int64_t episode,
                      const char *camera, Error *err) {
    double chunk = file_number(row, camera, "chunk_index"),
           file = file_number(row, camera, "file_index");
    bool is_numbered = chunk >= 0 && chunk <= INT32_MAX && file >= 0 && file <= INT32_MAX;
    if (recording->version == 3 && !is_numbered)
        return refuse(err, "it lacks the chunk_index or file_index of %s",
                      camera ? camera : "its data");
    Json *fields = json_object_new_object();
    json_set_string(fields, "video_key", camera);
    json_set_int(fields, "episode_index", episode);
    json_set_int(fields, "episode_chunk",
                 episode / max_i64(json_get_int(recording->info, "chunks_size", 1000), 1));
    if (is_numbered) {
        json_set_int(fields, "chunk_index", (int64_t)chunk);
        json_set_int(fields, "file_index", (int64_t)file);
    }
    bool ok = fill_pattern(out, recording, camera ? "video_path" : "data_path", fields, err);
    json_object_put(fields);
    return ok;
}

/* ---- Rows ---- */

static bool get_count(int64_t *out, const Json *row, const char *key, Error *err) {
    double value = json_get_number(row, key, -1);
    *out = value >= 0 && value < 0x1p53 ? (int64_t)value : -1;
    return (*out >= 0 && (double)*out == value) ||
           refuse(err, "%s must be a whole number from 0 up", key);
}

static int32_t place_task(Index *index, const char *task) {
    Strings *tasks = &index->recording->tasks;
    if (!json_get(index->places, task)) {
        json_set_int(index->places, task, (int64_t)tasks->count);
        vector_push(tasks, xstrdup(task));
    }
    return (int32_t)json_get_int(index->places, task, 0);
}

static bool take_task(void *context, const Json *row, Error *err) {
    Index *index = context;
    /* LeRobot keeps the text as the index of a pandas table, which may have no name. */
    const char *task =
        json_get_string(row, "task", json_get_string(row, "__index_level_0__", NULL));
    int64_t task_index;
    if (!get_count(&task_index, row, "task_index", err)) return false;
    if (!task) return refuse(err, "task must be text");
    char key[24];
    snprintf(key, sizeof key, "%" PRId64, task_index);
    json_set_int(index->recording->task_places, key, place_task(index, task));
    return true;
}

static bool take_episode(void *context, const Json *row, Error *err) {
    Index *index = context;
    Recording *recording = index->recording;
    const Layout *layout = &recording->layout;
    vector_push(&recording->episodes,
                (Episode){.cameras = NEW_ARRAY(Footage, layout->cameras.count)});
    Episode *episode = &recording->episodes.items[recording->episodes.count - 1];
    if (!get_count(&episode->index, row, "episode_index", err) ||
        !get_count(&episode->length, row, "length", err) ||
        !name_file(&episode->table, recording, row, episode->index, NULL, err))
        return false;
    if (episode->length > MAX_EPISODE_FRAMES)
        return refuse(err, "length is over the limit of %d frames", MAX_EPISODE_FRAMES);
    for (size_t i = 0; i < layout->cameras.count; i++) {
        const Camera *camera = &layout->cameras.items[i];
        Footage *footage = &episode->cameras[i];
        if (!camera->is_video) continue;
        footage->from_seconds = file_number(row, camera->column, "from_timestamp");
        footage->to_seconds = file_number(row, camera->column, "to_timestamp");
        if (!name_file(&footage->file, recording, row, episode->index, camera->column, err))
            return false;
    }
    Json *tasks = json_get(row, "tasks");
    bool is_list = json_object_is_type(tasks, json_type_array);
    for (size_t i = 0; i < (is_list ? json_length(tasks) : 1); i++) {
        Json *task = is_list ? json_object_array_get_idx(tasks, i) : tasks;
        if (json_object_is_type(task, json_type_string))
            vector_push(&episode->tasks, place_task(index, json_object_get_string(task)));
    }
    return true;
}

/* ---- Files ---- */

static bool read_list(Index *index, const char *name, RowSink *take, Error *err) {
    char *path = repository_get(index->recording->repository, name, err);
    bool ok = path && meta_rows_read(path, take, index, err);
    free(path);
    return ok;
}

/* Mirrors of the hub list no folders, so this counts up until a file and then a chunk is absent. */
static bool fetch_episode_lists(Repository *repository, Error *err) {
    for (int chunk = 0, file = 0;;) {
        char *name = xformat("meta/episodes/chunk-%03d/file-%03d.parquet", chunk, file);
        char *path = repository_try(repository, name, err);
        bool ok = path != NULL, found = ok && path_is_file(path);
        free(path);
        free(name);
        if (!ok || (!found && file == 0)) return ok;
        chunk += !found;
        file = found ? file + 1 : 0;
    }
}

static bool read_episode_lists(Index *index, const char *folder, int depth, Error *err) {
    char *dir = path_join(repository_dir(index->recording->repository), folder);
    Strings names = {0};
    bool ok = (depth > 0 && !path_is_dir(dir)) || dir_list(dir, &names, err);
    for (size_t i = 0; ok && i < names.count; i++) {
        char *name = path_join(folder, names.items[i]), *suffix = strrchr(names.items[i], '.');
        if (depth == 0)
            ok = read_episode_lists(index, name, 1, err);
        else if (names.items[i][0] != '.' && suffix && strcmp(suffix, ".parquet") == 0)
            ok = read_list(index, name, take_episode, err);
        free(name);
    }
    strings_free(&names);
    free(dir);
    return ok;
}

static int by_index(const void *a, const void *b) {
    int64_t left = ((const Episode *)a)->index, right = ((const Episode *)b)->index;
    return (left > right) - (left < right);
}

static bool sort_episodes(Recording *recording, Error *err) {
    Episode *episodes = recording->episodes.items;
    if (!episodes) return refuse(err, "%s lists no episodes", recording->name);
    qsort(episodes, recording->episodes.count, sizeof *episodes, by_index);
    for (size_t i = 1; i < recording->episodes.count; i++)
        if (episodes[i].index == episodes[i - 1].index)
            return refuse(err, "%s lists episode %" PRId64 " twice", recording->name,
                          episodes[i].index);
    return true;
}

bool recording_read_index(Recording *recording, Error *err) {
    Index index = {recording, json_object_new_object()};
    recording->task_places = json_object_new_object();
    bool ok = recording->version == 2
                  ? read_list(&index, "meta/tasks.jsonl", take_task, err) &&
                        read_list(&index, "meta/episodes.jsonl", take_episode, err)
                  : read_list(&index, "meta/tasks.parquet", take_task, err) &&
                        fetch_episode_lists(recording->repository, err) &&
                        read_episode_lists(&index, "meta/episodes", 0, err);
    json_object_put(index.places);
    return ok && sort_episodes(recording, err);
}
