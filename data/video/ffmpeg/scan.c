/* Lists an MP4 file's packets. libavformat tells a packet's time only by reading it, and a file may
 * hold hours of video, so it is shown a hollow file in which the pictures' boxes are zeros that
 * cost no reading. It is given no path and one format, so it can open nothing else. */
#include <libavformat/avformat.h>
#include <pthread.h>

#include "base/files.h"
#include "base/sorted.h"
#include "data/video/ffmpeg/codec.h"
#include "data/video/table.h"

#define MAX_TICKS ((int64_t)1 << 60)

/* ---- The hollow file ---- */

typedef struct {
    int fd;
    int64_t size, position;
    VECTOR(int64_t) edges; /* where each box of pictures starts, then ends */
    Error *err;
    bool failed;
} HollowFile;

static bool refuse_cut(Error *err) {
    return refuse(err, "it is cut short, or its writer never closed it: fetch it again");
}

static bool refuse_damaged(Error *err) {
    return refuse(err, "its table of frames is damaged: fetch it again");
}

/* A box starts with its length and type. A length of 1 is followed by a longer one, and 0 means the
 * rest of the file. */
static bool find_pictures(HollowFile *file, Error *err) {
    bool has_table = false;
    for (int64_t at = 0, length; file->size - at >= 8; at += length) {
        uint8_t box[16] = {0};
        if (!file_read_at(file->fd, box, (size_t)min_i64(sizeof box, file->size - at), at, err))
            return false;
        const uint8_t *type = box + 4;
        if (at == 0 && memcmp(type, "ftyp", 4) != 0)
            return refuse(err,
                          "it is not an MP4 file: convert it with `ffmpeg -i IN -c copy OUT.mp4`");
        int64_t header = big_endian(box, 4) == 1 ? 16 : 8;
        length = header == 16 ? big_endian(box + 8, 8) : big_endian(box, 4);
        if (length == 0) length = file->size - at;
        if (length < header) return refuse_damaged(err);
        if (length > file->size - at) return refuse_cut(err);
        has_table |= memcmp(type, "moov", 4) == 0;
        if (memcmp(type, "mdat", 4) != 0) continue;
        vector_push(&file->edges, at + header);
        vector_push(&file->edges, at + length);
    }
    return (has_table && file->edges.count) || refuse_cut(err);
}

static int hollow_read(void *context, uint8_t *out, int wanted) {
    HollowFile *file = context;
    size_t edge = sorted_first_above(file->edges.items, file->edges.count, file->position);
    int64_t end = edge < file->edges.count ? file->edges.items[edge] : file->size;
    int64_t length = min_i64(wanted, end - file->position);
    if (length <= 0) return AVERROR_EOF;
    if (edge % 2)
        memset(out, 0, (size_t)length);
    else
        file->failed |= !file_read_at(file->fd, out, (size_t)length, file->position, file->err);
    file->position += length;
    return file->failed ? AVERROR(EIO) : (int)length;
}

static int64_t hollow_seek(void *context, int64_t offset, int whence) {
    HollowFile *file = context;
    if (whence == AVSEEK_SIZE) return file->size;
    if (whence != SEEK_SET || offset < 0) return AVERROR(EINVAL);
    return file->position = offset;
}

/* ---- Its packets ---- */

static bool add_packet(Video *video, const AVPacket *packet, int64_t file_size, Error *err) {
    if (packet->size < 1 || packet->size > VIDEO_MAX_PACKET_BYTES || packet->pos < 0 ||
        packet->pts < -MAX_TICKS || packet->pts > MAX_TICKS)
        return refuse_damaged(err);
    if (packet->pos > file_size - packet->size || packet->flags & AV_PKT_FLAG_CORRUPT)
        return refuse_cut(err);
    if (av_packet_get_side_data(packet, AV_PKT_DATA_NEW_EXTRADATA, NULL))
        return refuse(err, "its codec's settings change midway: encode it again");
    if (video->packets.count == VIDEO_MAX_FRAMES)
        return refuse(err, "it is over the limit of %d frames: split it", VIDEO_MAX_FRAMES);
    vector_push(&video->packets,
                (VideoPacket){.offset = packet->pos,
                              .ticks = packet->pts,
                              .bytes = packet->size,
                              .frame = packet->flags & AV_PKT_FLAG_DISCARD ? -1 : 0,
                              .is_key = packet->flags & AV_PKT_FLAG_KEY});
    return true;
}

static bool list_packets(Video *video, AVFormatContext *format, const AVStream *stream,
                         int64_t file_size, Error *err) {
    AVPacket *packet = must_have(av_packet_alloc());
    int status = 0;
    bool ok = true;
    while (ok && (status = av_read_frame(format, packet)) >= 0) {
        ok = packet->stream_index != stream->index || add_packet(video, packet, file_size, err);
        av_packet_unref(packet);
    }
    av_packet_free(&packet);
    return ok && (status == AVERROR_EOF || refuse_damaged(err));
}

static const AVStream *choose_stream(AVFormatContext *format) {
    const AVStream *chosen = NULL;
    for (unsigned i = 0; i < format->nb_streams; i++) {
        AVStream *stream = format->streams[i];
        if (!chosen && stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO &&
            !(stream->disposition & AV_DISPOSITION_ATTACHED_PIC))
            chosen = stream;
        else
            stream->discard = AVDISCARD_ALL;
    }
    return chosen;
}

static bool describe_stream(Video *video, const AVStream *stream, Error *err) {
    if (!stream) return refuse(err, "it has no video track");
    const AVCodecParameters *parameters = stream->codecpar;
    int width = parameters->width, height = parameters->height;
    if (!image_check_size(width, height, err) || !video_find_codec(parameters->codec_id, err))
        return false;
    if (stream->time_base.num < 1 || stream->time_base.den < 1) return refuse_damaged(err);
    video->info = (VideoInfo){
        .width = width, .height = height, .codec = avcodec_get_name(parameters->codec_id)};
    video->tick_seconds = av_q2d(stream->time_base);
    video->parameters = must_have(avcodec_parameters_alloc());
    return avcodec_parameters_copy(video->parameters, parameters) >= 0 || refuse_damaged(err);
}

static bool demux(Video *video, HollowFile *file, Error *err) {
    enum { BUFFER_BYTES = 1 << 16 };
    AVIOContext *io = must_have(avio_alloc_context(must_have(av_malloc(BUFFER_BYTES)), BUFFER_BYTES,
                                                   0, file, hollow_read, NULL, hollow_seek));
    AVFormatContext *format = must_have(avformat_alloc_context());
    format->pb = io;
    format->flags |= AVFMT_FLAG_NOPARSE | AVFMT_FLAG_NOFILLIN;
    bool ok = avformat_open_input(&format, "", av_find_input_format("mp4"), NULL) >= 0 ||
              refuse_damaged(err);
    const AVStream *stream = ok ? choose_stream(format) : NULL;
    ok = ok && describe_stream(video, stream, err) &&
         list_packets(video, format, stream, file->size, err);
    avformat_close_input(&format);
    av_free(io->buffer);
    avio_context_free(&io);
    return ok;
}

/* Whatever matters comes back as an error. */
static void silence_ffmpeg(void) {
    av_log_set_level(AV_LOG_QUIET);
}

bool video_scan(Video *video, int fd, int64_t size, Error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, silence_ffmpeg);
    Error read_error;
    HollowFile file = {.fd = fd, .size = size, .err = &read_error};
    bool ok = find_pictures(&file, err) && demux(video, &file, err);
    free(file.edges.items);
    if (file.failed) *err = read_error;
    return ok && !file.failed;
}

void video_free_parameters(Video *video) {
    avcodec_parameters_free(&video->parameters);
}
