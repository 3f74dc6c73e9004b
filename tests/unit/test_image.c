/* Image files and the pipeline, against NVIDIA's results for the tiny GR00T case and against Pillow
 * and OpenCV: make_image_fixtures.py. */
#include <math.h>

#include "base/random.h"
#include "data/image/geometry.h"
#include "data/image/pipeline.h"
#include "data/image/resize.h"
#include "tests/support/support.h"
#include "tests/unit/pictures.h"

#define FOLDER "tests/fixtures/images"

static const ImageSettings released = {true, 256, 0.95, 28, 0, {0.3, 0.4, 0.5, 0.08}};
static const char *const files[] = {"rgb.png",  "alpha.png", "grey.png", "palette.png",
                                    "deep.png", "rgb.jpg",   "grey.jpg", "progressive.jpg"};
static Error err;
static Image got;
static Resizer resizer;

static Image result(const char *name) {
    return stored_picture(FOLDER "/results.safetensors", name, 0);
}

static Image nvidias(const char *name, int index) {
    return stored_picture("tests/fixtures/gr00t/tiny/reference.safetensors", name, index);
}

static void check_prepared(Image frame, ImageSettings settings, ImageDraw draw, Image wanted,
                           int levels, double share) {
    int width, height;
    assert_ok(image_prepared_size(&settings, frame.width, frame.height, &width, &height, &err),
              &err);
    assert_true(width == wanted.width && height == wanted.height);
    ImagePipeline *pipeline = image_pipeline_create();
    assert_pictures_near(image_prepare(pipeline, &frame, &settings, &draw), wanted, levels, share);
    image_pipeline_free(pipeline);
}

static void each_step_equals_nvidias(void **state) {
    (void)state;
    Image frame = nvidias("raw.frame.front", 0), padded = nvidias("image0.padded", 0);
    Image shrunk = nvidias("image0.shrunk", 0), cropped = nvidias("image0.cropped", 0);
    Image regrown = nvidias("image0.regrown", 0);
    image_letterbox(&got, &frame);
    assert_pictures_near(&got, padded, 0, 0);
    resize_area(&got, &padded, 116, 116, &resizer);
    assert_pictures_near(&got, shrunk, 0, 0);
    image_crop(&got, &shrunk, 3, 3, 110, 110);
    assert_pictures_near(&got, cropped, 0, 0);
    resize_area(&got, &cropped, 116, 116, &resizer);
    assert_pictures_near(&got, regrown, 0, 0);
    resize_cubic(&got, &regrown, 112, 112, &resizer);
    assert_pictures_near(&got, nvidias("input.pixels_u8", 0), 0, 0);
}

static void the_whole_pipeline_equals_nvidias(void **state) {
    (void)state;
    ImageSettings settings = released;
    settings.shortest_edge = 116;
    for (int i = 0; i < 8; i++)
        check_prepared(nvidias(i % 2 ? "raw.frame.wrist" : "raw.frame.front", i / 2), settings,
                       (ImageDraw){0}, nvidias("input.pixels_u8", i), 0, 0);
}

static void each_jitter_equals_nvidias(void **state) {
    (void)state;
    const char *names[] = {"brightness", "contrast", "saturation", "hue"};
    const double amounts[] = {1.2, 0.7, 1.4, -0.05};
    Image regrown = nvidias("image0.regrown", 0);
    for (JitterKind kind = 0; kind < JITTER_KINDS; kind++) {
        image_copy(&got, &regrown);
        image_jitter(&got, kind, amounts[kind]);
        /* Coming back from HSV, OpenCV truncates in its vector code and rounds in the rest. */
        int levels = kind == JITTER_HUE;
        assert_pictures_near(&got, nvidias(format("image0.%s", names[kind]), 0), levels, levels);
    }
}

static void resizing_equals_opencv_and_pillow(void **state) {
    (void)state;
    const int sizes[][2] = {{24, 15}, {16, 10}, {7, 29}, {47, 29}, {1, 1}, {53, 31}, {60, 9}};
    Image source = result("source");
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        int width = sizes[i][0], height = sizes[i][1];
        resize_area(&got, &source, width, height, &resizer);
        assert_pictures_near(&got, result(format("area.%dx%d", width, height)), 0, 0);
        resize_cubic(&got, &source, width, height, &resizer);
        assert_pictures_near(&got, result(format("cubic.%dx%d", width, height)), 0, 0);
    }
}

/* Positions are floats on both sides, so a value near a tie may round the other way. */
static void rotation_matches_opencv(void **state) {
    (void)state;
    Image source = result("source");
    image_rotate(&got, &source, 5);
    assert_pictures_near(&got, result("rotated.5"), 1, 0.01);
    image_rotate(&got, &source, -100);
    assert_pictures_near(&got, result("rotated.-100"), 1, 0.01);
}

static void other_shapes_and_a_given_draw_match_opencv(void **state) {
    (void)state;
    check_prepared(result("source"), (ImageSettings){false, 44, 0.9, 28, 0, {0}}, (ImageDraw){0},
                   result("prepared.wide"), 0, 0);
    ImageDraw draw = {true, 0.999, 0.2, 10, 1, {{JITTER_BRIGHTNESS, 0.5}}};
    check_prepared(result("tall"), (ImageSettings){true, 50, 0.9, 28, 0, {0}}, draw,
                   result("prepared.augmented"), 1, 0.01);
}

static void draws_cover_their_ranges_and_orders_evenly(void **state) {
    (void)state;
    enum { DRAWS = 24000, BINS = 4 };
    ImageSettings settings = released;
    settings.rotation_degrees = 10;
    int orders[256] = {0}, bins[JITTER_KINDS + 3][BINS] = {{0}};
    for (uint64_t key = 0; key < DRAWS; key++) {
        ImageDraw draw = image_draw(&settings, key);
        double units[JITTER_KINDS + 3] = {
            [JITTER_KINDS] = draw.crop_x, draw.crop_y, draw.degrees / 20 + 0.5};
        int order = 0;
        assert_int_equal(draw.jitter_count, JITTER_KINDS);
        for (int i = 0; i < JITTER_KINDS; i++) {
            JitterKind kind = draw.jitters[i].kind;
            order = order * JITTER_KINDS + (int)kind;
            units[kind] =
                (draw.jitters[i].amount - (kind != JITTER_HUE)) / (2 * settings.jitter[kind]) + 0.5;
        }
        orders[order]++;
        for (size_t i = 0; i < COUNT_OF(units); i++) {
            assert_true(units[i] >= 0 && units[i] < 1);
            bins[i][(int)(units[i] * BINS)]++;
        }
    }
    /* Within five standard deviations. */
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (orders[i]) assert_in_range(orders[i], 845, 1155);
    for (size_t i = 0; i < COUNT_OF(bins); i++)
        for (int bin = 0; bin < BINS; bin++) assert_in_range(bins[i][bin], 5665, 6335);

    ImageDraw plain = image_draw(&(ImageSettings){0}, 1);
    assert_true(plain.shifted && plain.degrees == 0 && plain.jitter_count == 0);
}

static void any_accepted_size_is_prepared_and_the_rest_refused(void **state) {
    (void)state;
    ImagePipeline *pipeline = image_pipeline_create();
    int width, height;
    for (uint64_t key = 0; key < 150; key++) {
        ImageSettings settings = {key % 2,
                                  6 + (int)(random_at(key, 0) % 30),
                                  0.2 + 0.8 * random_unit(key, 1),
                                  4,
                                  180,
                                  {2, 2, 2, 0.5}};
        Image frame = {0};
        image_set_size(&frame, 1 + (int)(random_at(key, 2) % 70),
                       1 + (int)(random_at(key, 3) % 70));
        for (size_t i = 0; i < image_bytes(&frame); i++) frame.pixels[i] = random_at(key, i);
        assert_ok(image_prepared_size(&settings, frame.width, frame.height, &width, &height, &err),
                  &err);
        ImageDraw draw = image_draw(&settings, key);
        const Image *prepared = image_prepare(pipeline, &frame, &settings, &draw);
        assert_true(prepared->width == width && prepared->height == height);
        image_free(&frame);
    }
    image_pipeline_free(pipeline);

    const struct {
        ImageSettings settings;
        const char *named;
    } bad[] = {{{true, 30, 0.95, 28, 0, {0}}, "shortest_image_edge is 30"},
               {{true, 256, 1.5, 28, 0, {0}}, "crop_fraction"},
               {{true, 256, 0.95, 28, NAN, {0}}, "random_rotation_angle"},
               {{true, 256, 0.95, 28, 0, {0, 0, 0, 0.6}}, "hue"},
               {{false, 256, 0.95, 28, 0, {0}}, "frames of 4000x10"}};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_refused(image_prepared_size(&bad[i].settings, 4000, 10, &width, &height, &err), &err,
                       bad[i].named);
}

/* ---- Files ---- */

static void need_codecs(void) {
#ifndef HAVE_IMAGES
    assert_refused(image_read(&got, FOLDER "/rgb.png", &err), &err, "make deps");
    skip_because("this build has no libpng and libjpeg");
#endif
}

static void files_decode_as_in_pillow(void **state) {
    (void)state;
    need_codecs();
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_ok(image_read(&got, format(FOLDER "/%s", files[i]), &err), &err);
        assert_pictures_near(&got, result(files[i]), 0, 0);
    }
}

static void a_written_png_reads_back(void **state) {
    (void)state;
    need_codecs();
    Image source = result("source");
    const char *path = format("%s/sheet.png", scratch_dir());
    assert_ok(image_write_png(path, &source, &err), &err);
    assert_ok(image_read(&got, path, &err), &err);
    assert_pictures_near(&got, source, 0, 0);
    assert_false(image_write_png(format("%s/no/sheet.png", path), &source, &err));
}

static void damaged_files_are_refused_or_read_safely(void **state) {
    (void)state;
    need_codecs();
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        Buffer file = {0};
        assert_ok(file_read(format(FOLDER "/%s", files[i]), MIB, &file, &err), &err);
        for (size_t length = 0; length < file.length - 2; length += 7)
            assert_refused(image_decode(&got, file.data, length, &err), &err, " it ");
        for (uint64_t trial = 0; trial < 100; trial++) {
            char *byte = &file.data[random_at(i, 2 * trial) % file.length], was = *byte;
            *byte = (char)random_at(i, 2 * trial + 1);
            if (!image_decode(&got, file.data, file.length, &err))
                assert_int_equal(err.code, EXIT_BAD_INPUT);
            *byte = was;
        }
        buffer_free(&file);
    }
    const char *dir = scratch_dir();
    const char *pointer = write_text(dir, "a.png", "version https://git-lfs.github.com/spec/v1\n");
    assert_refused(image_read(&got, pointer, &err), &err, "git lfs pull");
    assert_refused(image_read(&got, write_text(dir, "b.gif", "GIF89a"), &err), &err, "b.gif: the");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_step_equals_nvidias),
        cmocka_unit_test(the_whole_pipeline_equals_nvidias),
        cmocka_unit_test(each_jitter_equals_nvidias),
        cmocka_unit_test(resizing_equals_opencv_and_pillow),
        cmocka_unit_test(rotation_matches_opencv),
        cmocka_unit_test(other_shapes_and_a_given_draw_match_opencv),
        cmocka_unit_test(draws_cover_their_ranges_and_orders_evenly),
        cmocka_unit_test(any_accepted_size_is_prepared_and_the_rest_refused),
        cmocka_unit_test(files_decode_as_in_pillow),
        cmocka_unit_test(a_written_png_reads_back),
        cmocka_unit_test(damaged_files_are_refused_or_read_safely),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
