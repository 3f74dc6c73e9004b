#include "data/video/table.h"

#include <math.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/files.h"
#include "base/sorted.h"

#define FORGIVEN_DRIFT 0.25 /* of the distance between frames */
#define LONE_FRAME_DRIFT_SECONDS 1e-3

static int compare_numbers(const void *a, const void *b) {
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

static int compare_frames(const void *a, const void *b, void *context) {
    const VideoPacket *packets = context;
    int32_t i = ((const VideoFrame *)a)->packet, j = ((const VideoFrame *)b)->packet;
    int order = compare_numbers(&packets[i].ticks, &packets[j].ticks);
    return order ? order : i - j;
}

/* In an open GOP, frames that follow a key frame but are shown before it need the one before. */
static bool list_frames(Video *video, Error *err) {
    const VideoPacket *packets = video->packets.items;
    video->frames = NEW_ARRAY(VideoFrame, video->packets.count);
    int32_t key = -1, earlier_key = -1;
    for (int32_t i = 0; i < (int32_t)video->packets.count; i++) {
        if (packets[i].is_key) {
            earlier_key = key;
            key = i;
            video->info.key_frames++;
        }
        if (packets[i].frame < 0) continue;
        int32_t start = key >= 0 && packets[i].ticks < packets[key].ticks ? earlier_key : key;
        if (start < 0) return refuse(err, "it does not start with a key frame: encode it again");
        video->frames[video->info.frames++] = (VideoFrame){i, start};
    }
    return video->info.frames > 0 || refuse(err, "it has no frames");
}

static void number_frames(Video *video) {
    size_t count = (size_t)video->info.frames;
    qsort_r(video->frames, count, sizeof(VideoFrame), compare_frames, video->packets.items);
    video->frame_ticks = NEW_ARRAY(int64_t, count);
    for (size_t frame = 0; frame < count; frame++) {
        VideoPacket *packet = &video->packets.items[video->frames[frame].packet];
        packet->frame = (int32_t)frame;
        video->frame_ticks[frame] = packet->ticks;
    }
}

/* The median ignores gaps, and the mean of the steps near it undoes their rounding to ticks. */
static double measure_fps(const Video *video) {
    size_t count = (size_t)video->info.frames - 1;
    int64_t *steps = NEW_ARRAY(int64_t, count + 1);
    for (size_t i = 0; i < count; i++) steps[i] = video->frame_ticks[i + 1] - video->frame_ticks[i];
    qsort(steps, count, sizeof *steps, compare_numbers);
    int64_t median = steps[count / 2], usual_steps = 0, usual_ticks = 0;
    for (size_t i = 0; i < count; i++) {
        if (llabs(steps[i] - median) > median / 4) continue;
        usual_steps++;
        usual_ticks += steps[i];
    }
    free(steps);
    return usual_ticks ? (double)usual_steps / ((double)usual_ticks * video->tick_seconds) : 0;
}

Video *video_open(const char *path, Error *err) {
    static atomic_uint_fast64_t opened;
    int64_t size;
    int fd = file_open_in_place(path, &size, err);
    if (fd < 0) return NULL;
    Video *video = NEW(Video);
    *video = (Video){.path = xstrdup(path), .serial = ++opened};
    bool ok = video_scan(video, fd, size, err) && list_frames(video, err);
    close(fd);
    if (!ok) {
        error_prepend(err, "%s", path);
        video_close(video);
        return NULL;
    }
    number_frames(video);
    video->info.fps = measure_fps(video);
    return video;
}

void video_close(Video *video) {
    if (!video) return;
    video_free_parameters(video);
    free(video->frame_ticks);
    free(video->frames);
    free(video->packets.items);
    free(video->path);
    free(video);
}

VideoInfo video_info(const Video *video) {
    return video->info;
}

double video_frame_seconds(const Video *video, int64_t frame) {
    assert(frame >= 0 && frame < video->info.frames);
    return (double)video->frame_ticks[frame] * video->tick_seconds;
}

int64_t video_key_frame(const Video *video, int64_t frame) {
    assert(frame >= 0 && frame < video->info.frames);
    return max_i64(video->packets.items[video->frames[frame].key_packet].frame, 0);
}

bool video_find_frame(const Video *video, double seconds, int64_t *frame, Error *err) {
    int64_t ticks = (int64_t)fmin(fmax(seconds / video->tick_seconds, -0x1p62), 0x1p62);
    int64_t next = (int64_t)sorted_first_above(video->frame_ticks, video->info.frames, ticks);
    int64_t before = max_i64(next - 1, 0), after = min_i64(next, video->info.frames - 1);
    double early = fabs(seconds - video_frame_seconds(video, before));
    double late = fabs(seconds - video_frame_seconds(video, after));
    *frame = early <= late ? before : after;
    double drift =
        video->info.fps > 0 ? FORGIVEN_DRIFT / video->info.fps : LONE_FRAME_DRIFT_SECONDS;
    return fmin(early, late) <= drift ||
           refuse(err, "%s has no frame at %.4f s; the nearest is at %.4f s", video->path, seconds,
                  video_frame_seconds(video, *frame));
}
