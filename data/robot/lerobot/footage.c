/* Finds every frame of the episodes in use, so that what is missing shows before the first step. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "data/robot/lerobot/frames.h"

/* ---- Videos ---- */

typedef struct {
    Recording *recording;
    Json *places;  /* {name in the data set: place among the videos} */
    Strings names; /* by place */
    Error **faults;
} Work;

static void list_videos(Work *work) {
    Recording *recording = work->recording;
    for (size_t i = 0; i < recording->episodes.count; i++) {
        const Episode *episode = &recording->episodes.items[i];
        for (size_t c = 0; episode_is_usable(episode) && c < recording->layout.cameras.count; c++) {
            const char *name = episode->cameras[c].file;
            if (!name || json_get(work->places, name)) continue;
            json_set_int(work->places, name, (int64_t)work->names.count);
            vector_push(&work->names, xstrdup(name));
            vector_push(&recording->videos, (VideoFile){0});
        }
    }
}

static void open_video(void *context, int64_t place, int thread) {
    (void)thread;
    Work *work = context;
    VideoFile *file = &work->recording->videos.items[place];
    Error err;
    file->path = repository_get(work->recording->repository, work->names.items[place], &err);
    if (file->path) file->video = video_open(file->path, &err);
    if (file->video) return;
    work->faults[place] = NEW(Error);
    *work->faults[place] = err;
}

/* Version 3 keeps many episodes in a video, and gives each one's start and end in seconds. Only the
 * start is looked up, so that rounding cannot build up along an episode. */
static bool find_span(Footage *footage, int64_t *frames, int64_t length, double fps, Error *err) {
    if (!(footage->from_seconds >= 0 && footage->to_seconds >= footage->from_seconds))
        return refuse(err, "its from_timestamp or to_timestamp in %s is missing or out of order",
                      footage->path);
    if (!video_find_frame(footage->video, footage->from_seconds, &footage->first, err))
        return false;
    VideoInfo info = video_info(footage->video);
    if (info.fps > 0) fps = info.fps;
    double end_seconds = footage->to_seconds - 0.5 / fps;
    for (*frames = 1; footage->first + *frames < info.frames; ++*frames) {
        double before = video_frame_seconds(footage->video, footage->first + *frames - 1);
        double after = video_frame_seconds(footage->video, footage->first + *frames);
        if (*frames < length && (after - before) * fps > 1.5)
            return refuse(err,
                          "%s has a gap from %.3f s to %.3f s, at its frame %" PRId64
                          ": leave the episode out",
                          footage->path, before, after, *frames);
        if (after > end_seconds) break;
    }
    return true;
}

static bool find_in_video(const Work *work, Footage *footage, int64_t length, Error *err) {
    const Recording *recording = work->recording;
    int64_t place = json_get_int(work->places, footage->file, 0);
    if (work->faults[place]) {
        *err = *work->faults[place];
        return false;
    }
    footage->video = recording->videos.items[place].video;
    footage->path = recording->videos.items[place].path;
    VideoInfo info = video_info(footage->video);
    footage->width = info.width;
    footage->height = info.height;
    int64_t frames = info.frames;
    if (recording->version == 3 && !find_span(footage, &frames, length, recording->fps, err))
        return false;
    footage->extra_frames = frames - length;
    return frames >= length ||
           refuse(err,
                  "it has %" PRId64 " rows but %" PRId64 " frames in %s: leave the episode out",
                  length, frames, footage->path);
}

/* ---- Images ---- */

/* Where LeRobot puts a frame while it records. */
static char *find_usual_image(const Recording *recording, const Camera *camera, int64_t episode,
                              int64_t frame, Error *err) {
    static const char *const suffixes[] = {"png", "jpg", "jpeg"};
    char dash = recording->version == 2 ? '_' : '-', *path = NULL;
    Error later;
    for (size_t i = 0; i < COUNT_OF(suffixes) && !path; i++) {
        char *name = xformat("images/%s/episode%c%06" PRId64 "/frame%c%06" PRId64 ".%s",
                             camera->column, dash, episode, dash, frame, suffixes[i]);
        path = repository_get(recording->repository, name, i == 0 ? err : &later);
        free(name);
    }
    return path;
}

/* A table may hold the path on the machine that recorded it. */
static const char *name_in_dataset(const char *path) {
    const char *name = path;
    for (const char *at = path; *path == '/' && (at = strstr(at, "/images/")); at++) name = at + 1;
    return name;
}

static bool list_images(const Recording *recording, const Episode *episode, const Camera *camera,
                        Footage *footage, const ParquetValues *names, Error *err) {
    for (int64_t frame = 0; frame < episode->length; frame++) {
        const char *name =
            frame < names->count ? name_in_dataset(parquet_string(names, frame, NULL)) : "";
        char *path = strchr(name, '/')
                         ? repository_get(recording->repository, name, err)
                         : find_usual_image(recording, camera, episode->index, frame, err);
        if (!path) return false;
        vector_push(&footage->images, path);
    }
    return true;
}

/* Reads COLUMN.FIELD of a struct, or else the column itself, if it is of that kind. */
static bool read_field(ParquetValues *out, ParquetFile *table, const char *column,
                       const char *field, ParquetKind kind, int64_t first, int64_t rows,
                       Error *err) {
    char *name = xformat("%s.%s", column, field);
    const ParquetColumn *found = parquet_find(table, name);
    free(name);
    if (!found) found = parquet_find(table, column);
    return !found || found->kind != kind || parquet_read(table, found->name, first, rows, out, err);
}

static bool find_images(const Recording *recording, const Episode *episode, const Camera *camera,
                        Footage *footage, Error *err) {
    footage->path = episode->table_path;
    footage->first = episode->first_row;
    FrameReader reader = {.table = parquet_open(footage->path, err), .table_path = footage->path};
    ParquetValues bytes = {0}, names = {0};
    bool ok = reader.table && read_field(&bytes, reader.table, camera->column, "bytes",
                                         PARQUET_BYTES, footage->first, 1, err);
    if (ok && (bytes.count == 0 || bytes.null_count))
        ok = read_field(&names, reader.table, camera->column, "path", PARQUET_TEXT, footage->first,
                        episode->length, err) &&
             list_images(recording, episode, camera, footage, &names, err);
    ok = ok && frame_read(&reader, camera, footage, 0, err);
    footage->width = reader.image.width;
    footage->height = reader.image.height;
    parquet_values_free(&bytes);
    parquet_values_free(&names);
    frame_reader_free(&reader);
    return ok;
}

/* ---- Episodes ---- */

static void find_episode(void *context, int64_t place, int thread) {
    (void)thread;
    const Work *work = context;
    const Layout *layout = &work->recording->layout;
    Episode *episode = &work->recording->episodes.items[place];
    if (!episode_is_usable(episode) || episode->length == 0) return;
    for (size_t i = 0; i < layout->cameras.count; i++) {
        const Camera *camera = &layout->cameras.items[i];
        Error err;
        if (camera->is_video
                ? !find_in_video(work, &episode->cameras[i], episode->length, &err)
                : !find_images(work->recording, episode, camera, &episode->cameras[i], &err))
            episode_add_fault(episode, &err);
    }
}

void recording_find_footage(Recording *recording, ThreadPool *pool) {
    Work work = {.recording = recording, .places = json_object_new_object()};
    list_videos(&work);
    work.faults = NEW_ARRAY(Error *, work.names.count);
    pool_run(pool, (int64_t)work.names.count, open_video, &work);
    pool_run(pool, (int64_t)recording->episodes.count, find_episode, &work);
    for (size_t i = 0; i < work.names.count; i++) free(work.faults[i]);
    free(work.faults);
    strings_free(&work.names);
    json_object_put(work.places);
}
