/* Stands in for ffmpeg/ in a build without its libraries. No video opens, so none is read. */
#include "data/video/table.h"

static bool refuse_without_ffmpeg(Error *err) {
    return refuse(err, "this build cannot read video, as it lacks FFmpeg's libraries: run "
                       "`make deps`, then `make`");
}

bool video_scan(Video *video, int fd, int64_t size, Error *err) {
    (void)video, (void)fd, (void)size;
    return refuse_without_ffmpeg(err);
}

void video_free_parameters(Video *video) {
    (void)video;
}

VideoDecoder *video_decoder_create(void) {
    return NULL;
}

void video_decoder_free(VideoDecoder *decoder) {
    (void)decoder;
}

bool video_read(VideoDecoder *decoder, const Video *video, int64_t frame, Image *out, Error *err) {
    (void)decoder, (void)video, (void)frame, (void)out;
    return refuse_without_ffmpeg(err);
}

int64_t video_packets_decoded(const VideoDecoder *decoder) {
    (void)decoder;
    return 0;
}
