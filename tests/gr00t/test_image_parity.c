/* Each step of the first image's way, against NVIDIA's results for the case in GR00T_CASE. */
#include <math.h>
#include <stdio.h>

#include "data/image/geometry.h"
#include "data/image/jitter.h"
#include "data/image/resize.h"
#include "tests/gr00t/data_case.h"
#include "tests/gr00t/reference.h"
#include "tests/support/support.h"

static Reference reference;
static Image got;
static Resizer resizer;

/* The first, if the tensor has several. */
static Image stored(const char *name) {
    size_t dims = json_length(json_get(json_get(reference.header, name), "shape"));
    return (Image){(uint8_t *)reference_data(&reference, name),
                   (int)reference_size(&reference, name, dims - 2),
                   (int)reference_size(&reference, name, dims - 3), 0};
}

static void check(const char *name, double share_allowed) {
    Image wanted = stored(name);
    assert_true(got.width == wanted.width && got.height == wanted.height);
    int levels = 0;
    double share = 0;
    for (size_t i = 0; i < image_bytes(&got); i++) {
        levels = (int)max_i64(levels, abs(got.pixels[i] - wanted.pixels[i]));
        share += (got.pixels[i] != wanted.pixels[i]) / (double)image_bytes(&got);
    }
    printf("%-18s %.2f%% of values off by up to %d\n", name, 100 * share, levels);
    assert_true(levels <= PIXEL_LEVEL_TOLERANCE && share <= share_allowed);
}

static void resizing_and_cropping(void **state) {
    (void)state;
    Image padded = stored("image0.padded"), shrunk = stored("image0.shrunk"),
          cropped = stored("image0.cropped");
    Image regrown = stored("image0.regrown"), last = stored("input.pixels_u8");
    resize_area(&got, &padded, shrunk.width, shrunk.height, &resizer);
    check("image0.shrunk", PIXEL_SHARE_TOLERANCE);
    image_crop(&got, &shrunk, (shrunk.width - cropped.width) / 2,
               (shrunk.height - cropped.height) / 2, cropped.width, cropped.height);
    check("image0.cropped", 0);
    resize_area(&got, &cropped, regrown.width, regrown.height, &resizer);
    check("image0.regrown", PIXEL_SHARE_TOLERANCE);
    resize_cubic(&got, &regrown, last.width, last.height, &resizer);
    check("input.pixels_u8", PIXEL_SHARE_TOLERANCE);
}

static void jitter(void **state) {
    (void)state;
    const char *names[] = {"image0.brightness", "image0.contrast", "image0.saturation",
                           "image0.hue"};
    const double amounts[] = {1.2, 0.7, 1.4, -0.05};
    if (!json_get(reference.header, names[0])) skip_because("the case has no jittered images");
    Image regrown = stored("image0.regrown");
    for (JitterKind kind = 0; kind < JITTER_KINDS; kind++) {
        image_copy(&got, &regrown);
        image_jitter(&got, kind, amounts[kind]);
        /* Coming back from HSV, OpenCV truncates in its vector code and rounds in the rest. */
        check(names[kind], kind == JITTER_HUE ? INFINITY : PIXEL_SHARE_TOLERANCE);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(resizing_and_cropping),
                                       cmocka_unit_test(jitter)};
    reference = reference_read(getenv("GR00T_CASE") ? getenv("GR00T_CASE") : TINY_CASE);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
