#include "data/image/pipeline.h"

#include <math.h>

#include "base/random.h"
#include "data/image/geometry.h"
#include "data/image/resize.h"

#define MAX_JITTER 100.0

/* Counters of a draw's key. Append only: they decide what a resumed run sees. */
enum {
    DRAW_CROP_X,
    DRAW_CROP_Y,
    DRAW_ANGLE,
    DRAW_AMOUNTS,
    DRAW_ORDER = DRAW_AMOUNTS + JITTER_KINDS
};

static double uniform(uint64_t key, uint64_t counter, double low, double high) {
    return low + (high - low) * random_unit(key, counter);
}

ImageDraw image_draw(const ImageSettings *settings, uint64_t key) {
    double angle = settings->rotation_degrees;
    ImageDraw draw = {.shifted = true,
                      .crop_x = random_unit(key, DRAW_CROP_X),
                      .crop_y = random_unit(key, DRAW_CROP_Y),
                      .degrees = uniform(key, DRAW_ANGLE, -angle, angle)};
    for (JitterKind kind = 0; kind < JITTER_KINDS; kind++) {
        double most = settings->jitter[kind];
        if (most == 0) continue;
        /* A shuffle from the inside out: each takes a random place, whose holder goes last. */
        int last = draw.jitter_count++;
        int place = (int)(random_unit(key, DRAW_ORDER + kind) * draw.jitter_count);
        draw.jitters[last] = draw.jitters[place];
        draw.jitters[place].kind = kind;
        draw.jitters[place].amount =
            kind == JITTER_HUE ? uniform(key, DRAW_AMOUNTS + kind, -most, most)
                               : uniform(key, DRAW_AMOUNTS + kind, fmax(0, 1 - most), 1 + most);
    }
    return draw;
}

/* ---- Sizes ---- */

typedef struct {
    int width, height;
} Size;

typedef struct {
    Size scaled, cropped, regrown, final;
} Sizes;

/* Here and below, rint sends ties to even as Python's round does. */
static Size with_shortest_edge(Size size, int edge) {
    double scale = (double)edge / (double)min_i64(size.width, size.height);
    return (Size){(int)rint(size.width * scale), (int)rint(size.height * scale)};
}

static Sizes plan_sizes(const ImageSettings *settings, Size frame) {
    int edge = settings->shortest_edge, multiple = settings->side_multiple;
    Sizes sizes;
    sizes.scaled = settings->letterbox ? (Size){edge, edge} : with_shortest_edge(frame, edge);
    sizes.cropped = (Size){(int)fmax(1, sizes.scaled.width * settings->crop_fraction),
                           (int)fmax(1, sizes.scaled.height * settings->crop_fraction)};
    sizes.regrown = with_shortest_edge(sizes.cropped, edge);
    sizes.final = (Size){multiple * (int)rint((double)sizes.regrown.width / multiple),
                         multiple * (int)rint((double)sizes.regrown.height / multiple)};
    return sizes;
}

static bool check_range(const char *name, double value, double low, double high, Error *err) {
    return (value >= low && value <= high) ||
           refuse(err, "%s is %g, and must be from %g to %g", name, value, low, high);
}

static bool check_settings(const ImageSettings *settings, Error *err) {
    static const char *const jitter_names[JITTER_KINDS] = {"brightness jitter", "contrast jitter",
                                                           "saturation jitter", "hue jitter"};
    for (JitterKind kind = 0; kind < JITTER_KINDS; kind++)
        if (!check_range(jitter_names[kind], settings->jitter[kind], 0,
                         kind == JITTER_HUE ? 0.5 : MAX_JITTER, err))
            return false;
    /* Under two tokens a side, NVIDIA's processor would enlarge the image by another rule. */
    return check_range("the side of an image token", settings->side_multiple, 1, IMAGE_MAX_SIDE,
                       err) &&
           check_range("shortest_image_edge", settings->shortest_edge,
                       ceil(1.5 * settings->side_multiple), IMAGE_MAX_SIDE, err) &&
           check_range("crop_fraction", settings->crop_fraction, 1.0 / settings->shortest_edge, 1,
                       err) &&
           check_range("random_rotation_angle", settings->rotation_degrees, 0, 360, err);
}

bool image_prepared_size(const ImageSettings *settings, int frame_width, int frame_height,
                         int *width, int *height, Error *err) {
    if (!check_settings(settings, err) || !image_check_size(frame_width, frame_height, err))
        return false;
    Size final = plan_sizes(settings, (Size){frame_width, frame_height}).final;
    *width = final.width;
    *height = final.height;
    return image_check_size(final.width, final.height, err) ||
           error_at(err, "resizing frames of %dx%d", frame_width, frame_height);
}

/* ---- Pixels ---- */

struct ImagePipeline {
    Image images[2]; /* each step reads one and writes the other */
    Resizer resizer;
};

ImagePipeline *image_pipeline_create(void) {
    return NEW(ImagePipeline);
}

void image_pipeline_free(ImagePipeline *pipeline) {
    if (!pipeline) return;
    image_free(&pipeline->images[0]);
    image_free(&pipeline->images[1]);
    resizer_free(&pipeline->resizer);
    free(pipeline);
}

static int crop_offset(const ImageDraw *draw, double place, int slack) {
    return draw->shifted ? (int)(place * (slack + 1)) : slack / 2;
}

const Image *image_prepare(ImagePipeline *pipeline, const Image *frame,
                           const ImageSettings *settings, const ImageDraw *draw) {
    Image *a = &pipeline->images[0], *b = &pipeline->images[1];
    Resizer *resizer = &pipeline->resizer;
    Sizes sizes = plan_sizes(settings, (Size){frame->width, frame->height});
    int left = crop_offset(draw, draw->crop_x, sizes.scaled.width - sizes.cropped.width);
    int top = crop_offset(draw, draw->crop_y, sizes.scaled.height - sizes.cropped.height);
    bool pads = settings->letterbox && frame->width != frame->height, turns = draw->degrees != 0;

    if (pads) image_letterbox(a, frame);
    resize_area(b, pads ? a : frame, sizes.scaled.width, sizes.scaled.height, resizer);
    image_crop(a, b, left, top, sizes.cropped.width, sizes.cropped.height);
    resize_area(b, a, sizes.regrown.width, sizes.regrown.height, resizer);
    if (turns) image_rotate(a, b, draw->degrees);
    Image *augmented = turns ? a : b, *result = turns ? b : a;
    for (int i = 0; i < draw->jitter_count; i++)
        image_jitter(augmented, draw->jitters[i].kind, draw->jitters[i].amount);
    resize_cubic(result, augmented, sizes.final.width, sizes.final.height, resizer);
    return result;
}
