/* Samples in reading order, each with its images side by side. */
#include <string.h>

#include "data/robot/inspect.h"
#include "data/robot/internal.h"
#include "data/robot/loader.h"

enum { USUAL_WIDTH = 2100, IMAGE_GAP = 2, SAMPLE_GAP = 12, PAPER = 0xd0 };

static int64_t first_positions(void *context, int64_t n) {
    return n < *(int *)context ? n : -1;
}

/* The room that any sample fits in, with its margin. */
static RobotImageSize cell_size(const Robot *robot) {
    RobotImageSize cell = {0};
    for (int d = 0; d < robot->dataset_count; d++) {
        const RobotImageSize *sizes = robot->inputs[d].image_sizes;
        int32_t width = SAMPLE_GAP - IMAGE_GAP;
        for (int32_t i = 0; sizes && i < robot->shape.images; i++) {
            width += sizes[i].width + IMAGE_GAP;
            cell.height = (int32_t)max_i64(cell.height, sizes[i].height + SAMPLE_GAP);
        }
        cell.width = (int32_t)max_i64(cell.width, width);
    }
    return cell;
}

static void paste(Image *sheet, const RobotSample *sample, int32_t images, int left, int top) {
    const uint8_t *pixels = sample->pixels;
    for (int32_t i = 0; i < images; i++) {
        RobotImageSize size = sample->pick.image_sizes[i];
        for (int y = 0; y < size.height; y++, pixels += 3 * size.width)
            memcpy(image_row(sheet, top + y) + 3 * left, pixels, 3 * (size_t)size.width);
        left += size.width + IMAGE_GAP;
    }
}

bool robot_contact_sheet(const Robot *robot, const char *path, int samples, ThreadPool *pool,
                         Error *err) {
    RobotImageSize cell = cell_size(robot);
    if (samples < 1 || !robot->training.count)
        return refuse(err, "%s: there are no training samples to show", path);
    if (max_i64(cell.width, cell.height) + SAMPLE_GAP > IMAGE_MAX_SIDE)
        return refuse(err, "%s: a sample's images are wider than %d pixels", path, IMAGE_MAX_SIDE);
    assert(cell.width > 0 && cell.height > 0);
    int columns = (int)max_i64(min_i64(USUAL_WIDTH / cell.width, samples), 1);
    int rows =
        (int)min_i64(ceil_div(samples, columns), (IMAGE_MAX_SIDE - SAMPLE_GAP) / cell.height);
    samples = (int)min_i64(samples, rows * columns);
    Image sheet = {0};
    image_set_size(&sheet, columns * cell.width + SAMPLE_GAP, rows * cell.height + SAMPLE_GAP);
    memset(sheet.pixels, PAPER, image_bytes(&sheet));

    RobotLoaderSpec spec = {.split = ROBOT_TRAINING,
                            .positions = first_positions,
                            .context = &samples,
                            .workers = pool_size(pool)};
    RobotLoader *loader = robot_loader_start(robot, &spec);
    bool ok = true;
    for (int i = 0; ok && i < samples; i++) {
        RobotSample *sample = robot_loader_take(loader, err);
        ok = sample != NULL;
        if (ok)
            paste(&sheet, sample, robot->shape.images, SAMPLE_GAP + i % columns * cell.width,
                  SAMPLE_GAP + i / columns * cell.height);
        free(sample);
    }
    robot_loader_stop(loader);
    ok = ok && image_write_png(path, &sheet, err);
    image_free(&sheet);
    return ok;
}
