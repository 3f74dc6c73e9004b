/* One thread's way to one camera's frames, however they are stored. It keeps its place, so frames
 * are cheapest in order. */
#pragma once

#include "data/parquet/parquet.h"
#include "data/robot/lerobot/recording.h"

/* Start from {0}. */
typedef struct {
    Image image; /* the last frame read */
    VideoDecoder *decoder;
    ParquetFile *table;
    const char *table_path;
    ParquetValues values;
} FrameReader;

/* The error names the file. */
bool frame_read(FrameReader *reader, const Camera *camera, const Footage *footage, int64_t frame,
                Error *err);
void frame_reader_free(FrameReader *reader);
