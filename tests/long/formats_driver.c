/* Gives check_parquet.py and check_frames.py the readers' results on standard output:
 *
 *   parquet FILE STEP                       a JSON line for each column, read STEP rows at a time
 *   video FILE FRAME...                     RGB bytes
 *   prepare IMAGE LETTERBOX EDGE DEGREES    RGB bytes, with the centre crop
 */
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "data/image/pipeline.h"
#include "data/video/video.h"
#include "tests/unit/parquet_json.h"

static Error err;

static int number(const char *text) {
    return (int)strtol(text, NULL, 10);
}

static bool print_column(ParquetFile *file, const char *name, int64_t step) {
    ParquetValues values = {0};
    Json *line = json_object_new_array();
    json_object_array_add(line, json_object_new_string(name));
    bool ok = true;
    for (int64_t row = 0, rows = parquet_rows(file); ok && row < rows; row += step) {
        ok = parquet_read(file, name, row, min_i64(step, rows - row), &values, &err);
        json_object_array_add(line, parquet_json(&values));
    }
    puts(json_compact(line));
    json_object_put(line);
    parquet_values_free(&values);
    return ok;
}

static bool print_table(const char *path, int64_t step) {
    ParquetFile *file = parquet_open(path, &err);
    bool ok = file;
    for (int i = 0; ok && i < parquet_column_count(file); i++)
        ok = print_column(file, parquet_column(file, i)->name, step);
    parquet_close(file);
    return ok;
}

static bool print_frames(const char *path, char **frames) {
    Video *video = video_open(path, &err);
    VideoDecoder *decoder = video_decoder_create();
    Image image = {0};
    bool ok = video;
    for (; ok && *frames; frames++) {
        ok = video_read(decoder, video, number(*frames), &image, &err);
        if (ok) fwrite(image.pixels, 1, image_bytes(&image), stdout);
    }
    image_free(&image);
    video_decoder_free(decoder);
    video_close(video);
    return ok;
}

static bool print_prepared(const char *path, bool letterbox, int edge, double degrees) {
    ImageSettings settings = {letterbox, edge, 0.95, 28, 0, {0}};
    ImagePipeline *pipeline = image_pipeline_create();
    Image frame = {0};
    int width, height;
    bool ok = image_read(&frame, path, &err) &&
              image_prepared_size(&settings, frame.width, frame.height, &width, &height, &err);
    if (ok) {
        ImageDraw draw = {.degrees = degrees};
        const Image *prepared = image_prepare(pipeline, &frame, &settings, &draw);
        fwrite(prepared->pixels, 1, image_bytes(prepared), stdout);
    }
    image_free(&frame);
    image_pipeline_free(pipeline);
    return ok;
}

static bool run(int argc, char **argv) {
    if (argc == 4 && strcmp(argv[1], "parquet") == 0) return print_table(argv[2], number(argv[3]));
    if (argc >= 3 && strcmp(argv[1], "video") == 0) return print_frames(argv[2], argv + 3);
    if (argc == 6 && strcmp(argv[1], "prepare") == 0)
        return print_prepared(argv[2], number(argv[3]), number(argv[4]), number(argv[5]));
    return refuse(&err, "the usage is at the top of %s", __FILE__);
}

int main(int argc, char **argv) {
    if (run(argc, argv)) return EXIT_DONE;
    fprintf(stderr, "%s\n", err.message);
    return err.code;
}
