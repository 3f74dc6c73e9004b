/* Frames of an MP4 file by number or by time, through libavcodec. Frames are numbered from 0 in the
 * order shown. */
#pragma once

#include "data/image/image.h"

/* A file's table of frames: about 50 bytes each, and no open descriptor. Opening reads the table
 * and no pictures. It never changes, so threads may share it. */
typedef struct Video Video;

typedef struct {
    int width, height;
    int64_t frames, key_frames;
    double fps;        /* from the usual distance between frames; 0 with one frame */
    const char *codec; /* "av1", "h264", "hevc" */
} VideoInfo;

/* Refuses a cut file, a Git LFS pointer, a codec with no decoder here, and any file in a build
 * without FFmpeg's libraries. */
Video *video_open(const char *path, Error *err);
void video_close(Video *video);

VideoInfo video_info(const Video *video);
double video_frame_seconds(const Video *video, int64_t frame);
/* The frame at which decoding must start to reach this one. */
int64_t video_key_frame(const Video *video, int64_t frame);
/* The frame nearest to a time. Drift from rounding is forgiven, up to a quarter of the usual
 * distance between frames; a time further from any frame is refused as a gap. */
bool video_find_frame(const Video *video, double seconds, int64_t *frame, Error *err);

/* One thread's place in one video; a few MiB. Reading forward goes on from that place unless a key
 * frame is nearer, so keep one for each camera. It may be given another video at any time, and may
 * outlive those that it has read. */
typedef struct VideoDecoder VideoDecoder;

VideoDecoder *video_decoder_create(void);
void video_decoder_free(VideoDecoder *decoder);

/* Gives the pixels of FFmpeg's rgb24. A frame that is absent or fails to decode is refused. */
bool video_read(VideoDecoder *decoder, const Video *video, int64_t frame, Image *out, Error *err);
int64_t video_packets_decoded(const VideoDecoder *decoder); /* so far: the measure of its work */
