/* Feeds libavcodec packets straight from the file, each stamped with its frame's number. A picture
 * is taken only if it comes back whole and in its turn, so a failure can never pass as
 * another frame. */
#include <inttypes.h>
#include <libswscale/swscale.h>
#include <unistd.h>

#include "base/files.h"
#include "data/video/ffmpeg/codec.h"
#include "data/video/table.h"

/* What a colour converter was made for. */
typedef struct {
    int width, height, format, matrix, is_full_range;
} PictureKind;

struct VideoDecoder {
    uint64_t serial; /* of the open video; 0 for none */
    int fd;
    AVCodecContext *codec;
    AVPacket *packet;
    int64_t packets_decoded;

    /* The current run, from a key packet on. Without one, next_packet is -1. */
    int64_t key_packet, next_packet;
    int64_t next_frame;
    int64_t stamp;    /* of its frame 0; above every stamp of earlier runs */
    AVFrame *picture; /* the frame before that */

    PictureKind kind;
    struct SwsContext *converter;
    AVFrame *rgb; /* the converter wants padded rows */
};

const AVCodec *video_find_codec(enum AVCodecID id, Error *err) {
    /* FFmpeg's own AV1 decoder needs hardware. */
    bool is_av1 = id == AV_CODEC_ID_AV1;
    const AVCodec *codec =
        is_av1 ? avcodec_find_decoder_by_name("libdav1d") : avcodec_find_decoder(id);
    if (!codec && is_av1) codec = avcodec_find_decoder_by_name("libaom-av1");
    if (codec && codec->type == AVMEDIA_TYPE_VIDEO) return codec;
    error_set(err, EXIT_BAD_INPUT,
              "this build's FFmpeg has no decoder for its codec (%s): build with one that has%s, "
              "such as conda-forge's",
              avcodec_get_name(id), is_av1 ? " dav1d" : "");
    return NULL;
}

VideoDecoder *video_decoder_create(void) {
    VideoDecoder *decoder = NEW(VideoDecoder);
    decoder->fd = -1;
    decoder->packet = must_have(av_packet_alloc());
    decoder->picture = must_have(av_frame_alloc());
    decoder->rgb = must_have(av_frame_alloc());
    return decoder;
}

void video_decoder_free(VideoDecoder *decoder) {
    if (!decoder) return;
    if (decoder->fd >= 0) close(decoder->fd);
    av_packet_free(&decoder->packet);
    av_frame_free(&decoder->picture);
    av_frame_free(&decoder->rgb);
    avcodec_free_context(&decoder->codec);
    sws_freeContext(decoder->converter);
    free(decoder);
}

int64_t video_packets_decoded(const VideoDecoder *decoder) {
    return decoder->packets_decoded;
}

/* ---- Changing video ---- */

static bool codec_suits(const AVCodecContext *codec, const AVCodecParameters *parameters) {
    int length = parameters->extradata_size;
    return codec && codec->codec_id == parameters->codec_id && codec->width == parameters->width &&
           codec->height == parameters->height && length > 0 && codec->extradata_size == length &&
           memcmp(codec->extradata, parameters->extradata, (size_t)length) == 0;
}

static bool open_codec(VideoDecoder *decoder, const Video *video, Error *err) {
    const AVCodec *kind = video_find_codec(video->parameters->codec_id, err);
    avcodec_free_context(&decoder->codec);
    AVCodecContext *codec = decoder->codec = must_have(avcodec_alloc_context3(kind));
    codec->thread_count = 1; /* the loader's workers are the threads */
    codec->max_pixels = (int64_t)IMAGE_MAX_SIDE * IMAGE_MAX_SIDE;
    if (avcodec_parameters_to_context(codec, video->parameters) >= 0 &&
        avcodec_open2(codec, kind, NULL) >= 0)
        return true;
    avcodec_free_context(&decoder->codec);
    return refuse(err, "%s: its codec's settings are damaged: fetch it again", video->path);
}

static bool change_video(VideoDecoder *decoder, const Video *video, Error *err) {
    int64_t size;
    if (decoder->fd >= 0) close(decoder->fd);
    decoder->serial = 0;
    decoder->next_packet = -1;
    decoder->fd = file_open_in_place(video->path, &size, err);
    if (decoder->fd < 0) return false;
    if (!codec_suits(decoder->codec, video->parameters) && !open_codec(decoder, video, err))
        return false;
    decoder->serial = video->serial;
    return true;
}

/* ---- Decoding ---- */

static bool refuse_undecodable(Error *err) {
    return refuse(err, "it cannot be decoded: fetch the file again, or leave its episode out");
}

/* Whether an H.264 key packet is no IDR picture. Its units each start with their length. */
static bool starts_open_h264_gop(const AVCodecContext *codec, const AVPacket *packet) {
    enum { LENGTH_SIZE_AT = 4, UNIT_TYPE_MASK = 31, NON_IDR_SLICE = 1 };
    if (codec->codec_id != AV_CODEC_ID_H264 || codec->extradata_size <= LENGTH_SIZE_AT)
        return false;
    int length_bytes = (codec->extradata[LENGTH_SIZE_AT] & 3) + 1;
    for (int64_t at = 0; at + length_bytes < packet->size;
         at += length_bytes + big_endian(packet->data + at, length_bytes))
        if ((packet->data[at + length_bytes] & UNIT_TYPE_MASK) == NON_IDR_SLICE) return true;
    return false;
}

/* Any fault stops the decoder, unless the run starts in an open H.264 GOP. There, sound pictures
 * dismiss references that it never saw, and FFmpeg 5 would hold back the file's last ones as not
 * yet trusted. Damaged pictures are still flagged. */
static void set_strictness(AVCodecContext *codec, const AVPacket *first) {
    bool lenient = starts_open_h264_gop(codec, first);
    codec->err_recognition =
        AV_EF_CRCCHECK | AV_EF_BITSTREAM | AV_EF_BUFFER | (lenient ? 0 : AV_EF_EXPLODE);
    codec->flags &= ~AV_CODEC_FLAG_OUTPUT_CORRUPT;
    if (lenient) codec->flags |= AV_CODEC_FLAG_OUTPUT_CORRUPT;
}

static bool send_next_packet(VideoDecoder *decoder, const Video *video, Error *err) {
    if (decoder->next_packet == (int64_t)video->packets.count)
        return avcodec_send_packet(decoder->codec, NULL) >= 0 || refuse_undecodable(err);
    const VideoPacket *next = &video->packets.items[decoder->next_packet++];
    const VideoPacket *key = &video->packets.items[decoder->key_packet];
    /* In an open GOP, these lean on frames from before the run. */
    if (next->ticks < key->ticks) return true;

    AVPacket *packet = decoder->packet;
    must_have(av_new_packet(packet, next->bytes) >= 0 ? packet : NULL);
    packet->pts = decoder->stamp + next->frame;
    packet->flags = next->is_key ? AV_PKT_FLAG_KEY : 0;
    decoder->packets_decoded++;
    bool ok = file_read_at(decoder->fd, packet->data, (size_t)next->bytes, next->offset, err);
    if (ok && next == key) set_strictness(decoder->codec, packet);
    ok = ok && (avcodec_send_packet(decoder->codec, packet) >= 0 || refuse_undecodable(err));
    av_packet_unref(packet);
    return ok;
}

static bool receive_picture(VideoDecoder *decoder, const Video *video, Error *err) {
    const AVFrame *picture = decoder->picture;
    int status;
    while ((status = avcodec_receive_frame(decoder->codec, decoder->picture)) == AVERROR(EAGAIN))
        if (!send_next_packet(decoder, video, err)) return false;
    if (status < 0 || picture->decode_error_flags || picture->flags & AV_FRAME_FLAG_CORRUPT)
        return refuse_undecodable(err);
    /* Hidden by the edit list, or left from an earlier run: FFmpeg 7 keeps some through a flush. */
    if (picture->pts < decoder->stamp) return true;
    /* Later frames may lean on one that was dropped. */
    return picture->pts == decoder->stamp + decoder->next_frame++ || refuse_undecodable(err);
}

static bool decode_up_to(VideoDecoder *decoder, const Video *video, int64_t frame, Error *err) {
    int64_t key_packet = video->frames[frame].key_packet;
    if (decoder->next_packet < key_packet || key_packet < decoder->key_packet ||
        frame < decoder->next_frame - 1) {
        avcodec_flush_buffers(decoder->codec);
        decoder->stamp += VIDEO_MAX_FRAMES;
        decoder->key_packet = decoder->next_packet = key_packet;
        decoder->next_frame = video_key_frame(video, frame);
    }
    while (decoder->next_frame <= frame)
        if (!receive_picture(decoder, video, err)) return false;
    return true;
}

/* ---- Colour ---- */

/* Set up as FFmpeg's command does it, since other flags give other roundings. */
static bool prepare_converter(VideoDecoder *decoder, PictureKind kind) {
    enum { UNCHANGED = 1 << 16, ROW_ALIGNMENT = 64 };
    if (decoder->converter && memcmp(&kind, &decoder->kind, sizeof kind) == 0) return true;
    sws_freeContext(decoder->converter);
    decoder->kind = kind;
    decoder->converter =
        sws_getContext(kind.width, kind.height, kind.format, kind.width, kind.height,
                       AV_PIX_FMT_RGB24, SWS_BICUBIC, NULL, NULL, NULL);
    if (!decoder->converter) return false;
    const int *matrix = sws_getCoefficients(kind.matrix);
    sws_setColorspaceDetails(decoder->converter, matrix, kind.is_full_range, matrix, true, 0,
                             UNCHANGED, UNCHANGED);
    AVFrame *rgb = decoder->rgb;
    av_frame_unref(rgb);
    rgb->width = kind.width;
    rgb->height = kind.height;
    rgb->format = AV_PIX_FMT_RGB24;
    must_have(av_frame_get_buffer(rgb, ROW_ALIGNMENT) >= 0 ? rgb : NULL);
    return true;
}

static bool convert(Image *out, VideoDecoder *decoder, VideoInfo info, Error *err) {
    const AVFrame *picture = decoder->picture, *rgb = decoder->rgb;
    if (picture->width != info.width || picture->height != info.height)
        return refuse(err, "it is %dx%d in a video of %dx%d: encode the file again", picture->width,
                      picture->height, info.width, info.height);
    PictureKind kind = {info.width, info.height, picture->format, (int)picture->colorspace,
                        picture->color_range == AVCOL_RANGE_JPEG};
    if (!prepare_converter(decoder, kind) ||
        sws_scale(decoder->converter, (const uint8_t *const *)picture->data, picture->linesize, 0,
                  info.height, rgb->data, rgb->linesize) != info.height)
        return refuse(err, "its colours cannot be converted: encode the file as yuv420p");
    image_set_size(out, info.width, info.height);
    for (int y = 0; y < info.height; y++)
        memcpy(image_row(out, y), rgb->data[0] + (ptrdiff_t)y * rgb->linesize[0],
               (size_t)info.width * 3);
    return true;
}

bool video_read(VideoDecoder *decoder, const Video *video, int64_t frame, Image *out, Error *err) {
    if (frame < 0 || frame >= video->info.frames)
        return refuse(err, "%s has %" PRId64 " frames, so no frame %" PRId64, video->path,
                      video->info.frames, frame);
    if (decoder->serial != video->serial && !change_video(decoder, video, err)) return false;
    if (decode_up_to(decoder, video, frame, err) && convert(out, decoder, video->info, err))
        return true;
    /* Nothing that a damaged frame left behind may reach the next one. */
    avcodec_free_context(&decoder->codec);
    decoder->serial = 0;
    return error_at(err, "%s, frame %" PRId64, video->path, frame);
}
