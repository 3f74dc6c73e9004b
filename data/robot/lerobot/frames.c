#include "data/robot/lerobot/frames.h"

#include <inttypes.h>
#include <string.h>

static bool read_embedded(FrameReader *reader, const Camera *camera, const Footage *footage,
                          int64_t frame, Error *err) {
    if (!reader->table || strcmp(reader->table_path, footage->path) != 0) {
        if (reader->table) parquet_close(reader->table);
        reader->table = parquet_open(footage->path, err);
        reader->table_path = footage->path;
        if (!reader->table) return false;
    }
    char *field = xformat("%s.bytes", camera->column);
    const char *column = parquet_find(reader->table, field) ? field : camera->column;
    bool ok = parquet_read(reader->table, column, footage->first + frame, 1, &reader->values, err);
    free(field);
    if (!ok) return false;
    size_t length = 0;
    bool has_bytes = reader->values.kind == PARQUET_BYTES && reader->values.count == 1;
    const char *bytes = has_bytes ? parquet_string(&reader->values, 0, &length) : "";
    return image_decode(&reader->image, bytes, length, err) ||
           error_at(err, "%s: \"%s\" in row %" PRId64, footage->path, camera->column,
                    footage->first + frame);
}

bool frame_read(FrameReader *reader, const Camera *camera, const Footage *footage, int64_t frame,
                Error *err) {
    if (footage->video && !reader->decoder) reader->decoder = video_decoder_create();
    const char *path = footage->images.count ? footage->images.items[frame] : footage->path;
    Image *image = &reader->image;
    bool ok = footage->video
                  ? video_read(reader->decoder, footage->video, footage->first + frame, image, err)
              : footage->images.count ? image_read(image, path, err)
                                      : read_embedded(reader, camera, footage, frame, err);
    if (!ok || !footage->width ||
        (image->width == footage->width && image->height == footage->height))
        return ok;
    return refuse(err, "%s: the frame is %dx%d, but the episode's first is %dx%d", path,
                  image->width, image->height, footage->width, footage->height);
}

void frame_reader_free(FrameReader *reader) {
    if (reader->decoder) video_decoder_free(reader->decoder);
    if (reader->table) parquet_close(reader->table);
    parquet_values_free(&reader->values);
    image_free(&reader->image);
}
