/* What a Video holds, for this folder's own files. Packets are in the order of decoding, which
 * differs from the order of frames where the video has B-frames. */
#pragma once

#include "base/alloc.h"
#include "data/video/video.h"

enum { VIDEO_MAX_FRAMES = 1 << 24, VIDEO_MAX_PACKET_BYTES = 1 << 28 };

typedef struct {
    int64_t offset; /* in the file */
    int64_t ticks;  /* when it is shown */
    int32_t bytes;
    int32_t frame; /* -1 if the file's edit list hides it */
    bool is_key;
} VideoPacket;

typedef struct {
    int32_t packet, key_packet;
} VideoFrame;

struct Video {
    char *path;
    uint64_t serial; /* unlike its address, never used again */
    VideoInfo info;
    double tick_seconds;
    VECTOR(VideoPacket) packets;
    VideoFrame *frames;
    int64_t *frame_ticks;
    struct AVCodecParameters *parameters;
};

/* Fills the size, codec, tick and packets, each with a frame of 0 or -1. Errors name no place. */
bool video_scan(Video *video, int fd, int64_t size, Error *err);
void video_free_parameters(Video *video);
