/* Videos whose frames show their own numbers: make_video_fixtures.py. */
#include <math.h>

#include "base/random.h"
#include "data/video/table.h"
#include "tests/support/support.h"
#include "tests/unit/damage.h"
#include "tests/unit/pictures.h"

#define FOLDER "tests/fixtures/video"
#define TINY "tests/fixtures/gr00t/tiny"

/* The references came from libswscale's x86 code, which its other code follows only roughly. */
#ifdef __x86_64__
enum { LEVELS = 0 };
#else
enum { LEVELS = 3 };
#endif

enum { FRAMES = 40, KEPT_FRAME = 7, BITS = 8 };

static const char *const names[] = {"av1",           "h264",         "hevc_open_gop", "late",
                                    "h264_open_gop", "av1_long_gop", "bt709",         "full_range",
                                    "ten_bit_444",   "fragments",    "with_sound"};
static Error err;
static Image got;
static VideoDecoder *decoder; /* one for all, so that it changes file and codec often */

static Video *open_video(const char *path) {
    Video *video = video_open(path, &err);
#ifndef HAVE_VIDEO
    assert_refused(video, &err, "make deps");
    skip_because("this build has no FFmpeg");
#endif
    assert_ok(video, &err);
    return video;
}

static Video *open_fixture(const char *name) {
    return open_video(format(FOLDER "/%s.mp4", name));
}

static int number_shown(const Video *video, int64_t frame) {
    assert_ok(video_read(decoder, video, frame, &got, &err), &err);
    int number = 0;
    for (int bit = 0; bit < BITS; bit++)
        number |= (image_row(&got, 4)[3 * ((2 * bit + 1) * got.width / (2 * BITS))] > 127) << bit;
    return number;
}

static void frame_k_shows_k_in_any_order(void **state) {
    (void)state;
    Video *videos[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        Video *video = videos[i] = open_fixture(names[i]);
        assert_int_equal(video_info(video).frames, FRAMES);
        assert_true(fabs(video_info(video).fps - 30) < 1e-6);
        for (int k = 0; k < FRAMES; k++) assert_int_equal(number_shown(video, k), k);
        for (int k = FRAMES - 1; k >= 0; k--) assert_int_equal(number_shown(video, k), k);
        assert_refused(video_read(decoder, video, FRAMES, &got, &err), &err, "has 40 frames");
    }
    for (uint64_t draw = 0; draw < 1000; draw++) {
        const Video *video = videos[random_at(1, draw / 5) % COUNT_OF(names)];
        int k = (int)(random_at(2, draw) % FRAMES);
        assert_int_equal(number_shown(video, k), k);
    }
    for (size_t i = 0; i < COUNT_OF(names); i++) video_close(videos[i]);
}

static void frames_hidden_by_an_edit_list_are_not_counted(void **state) {
    (void)state;
    Video *video = open_fixture("trimmed");
    assert_int_equal(video_info(video).frames, FRAMES - 5);
    assert_int_equal(video_key_frame(video, 3), 0);
    for (int k = 0; k < FRAMES - 5; k++) assert_int_equal(number_shown(video, k), k + 5);
    video_close(video);
}

static void pixels_equal_ffmpegs_and_nvidias(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        Video *video = open_fixture(names[i]);
        assert_ok(video_read(decoder, video, KEPT_FRAME, &got, &err), &err);
        assert_pictures_near(&got, stored_picture(FOLDER "/frames.safetensors", names[i], 0),
                             LEVELS, 1);
        video_close(video);
    }
    const int episodes[] = {0, 1, 2, 0}, frames[] = {0, 5, 11, 8};
    for (int i = 0; i < 8; i++) {
        const char *camera = i % 2 ? "wrist" : "front";
        Video *video = open_video(
            format(TINY "/dataset/videos/chunk-000/observation.images.%s/episode_%06d.mp4", camera,
                   episodes[i / 2]));
        assert_ok(video_read(decoder, video, frames[i / 2], &got, &err), &err);
        const char *name = format("raw.frame.%s", camera);
        assert_pictures_near(&got, stored_picture(TINY "/reference.safetensors", name, i / 2),
                             LEVELS, 1);
        video_close(video);
    }
}

static void no_packet_is_decoded_needlessly(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        Video *video = open_fixture(names[i]);
        int64_t before = video_packets_decoded(decoder);
        for (int k = 0; k < 2 * FRAMES; k++) number_shown(video, k / 2);
        assert_int_equal(video_packets_decoded(decoder) - before, FRAMES);
        video_close(video);
    }
    Video *video = open_fixture("av1");
    number_shown(video, 0);
    int64_t before = video_packets_decoded(decoder);
    number_shown(video, 31);
    assert_in_range(video_packets_decoded(decoder) - before, 2, 3);
    video_close(video);

    video = open_fixture("h264_open_gop");
    assert_string_equal(video_info(video).codec, "h264");
    assert_int_equal(video_info(video).key_frames, 4);
    for (int k = 0; k < FRAMES; k++) assert_int_equal(video_key_frame(video, k), k / 12 * 12);
    video_close(video);
}

static void drift_is_forgiven_and_a_gap_is_refused(void **state) {
    (void)state;
    Video *video = open_fixture("late");
    int64_t frame;
    for (int k = 10; k < FRAMES; k++) {
        double seconds = 36000 + (k + (k >= 20)) / 30.0;
        const double drifted[] = {seconds, (float)seconds, seconds - 0.008, seconds + 0.008};
        for (size_t i = 0; i < COUNT_OF(drifted); i++) {
            assert_ok(video_find_frame(video, drifted[i], &frame, &err), &err);
            assert_int_equal(number_shown(video, frame), k);
        }
    }
    const double absent[] = {36000 + 20 / 30.0, 36000 + 41 / 30.0, 0.05, 100, -1, 1e300, NAN};
    for (size_t i = 0; i < COUNT_OF(absent); i++)
        assert_refused(video_find_frame(video, absent[i], &frame, &err), &err,
                       "late.mp4 has no frame at");
    video_close(video);
}

/* ---- Damage ---- */

static Buffer fixture_bytes(const char *name) {
    Buffer file = {0};
    video_close(open_fixture(name));
    assert_ok(file_read(format(FOLDER "/%s.mp4", name), MIB, &file, &err), &err);
    return file;
}

static Video *open_bytes(const char *bytes, size_t length) {
    static const char *dir, *path;
    if (!dir) path = format("%s/damaged.mp4", dir = scratch_dir());
    overwrite(dir, "damaged.mp4", bytes, length);
    return video_open(path, &err);
}

/* A frame is wiped, as a lost disk block would be. */
static void a_failed_decode_is_an_error_and_never_another_frame(void **state) {
    (void)state;
    const char *codecs[] = {"av1", "h264", "h264_open_gop", "hevc_open_gop"};
    for (size_t i = 0; i < COUNT_OF(codecs); i++) {
        Video *whole = open_fixture(codecs[i]);
        Image frames[FRAMES] = {{0}};
        for (int k = 0; k < FRAMES; k++)
            assert_ok(video_read(decoder, whole, k, &frames[k], &err), &err);
        for (int lost = 0; lost < FRAMES; lost += 3) {
            Buffer file = fixture_bytes(codecs[i]);
            VideoPacket packet = whole->packets.items[whole->frames[lost].packet];
            memset(file.data + packet.offset, 0, (size_t)packet.bytes);
            Video *video = open_bytes(file.data, file.length);
            assert_ok(video, &err);
            assert_refused(video_read(decoder, video, lost, &got, &err), &err,
                           format("damaged.mp4, frame %d: it cannot be decoded", lost));
            int read = 0;
            for (int k = 0; k < FRAMES; k++) {
                if (!video_read(decoder, video, k, &got, &err)) continue;
                assert_pictures_near(&got, frames[k], 0, 0);
                read++;
            }
            assert_in_range(read, FRAMES / 2, FRAMES - 1);
            video_close(video);
            buffer_free(&file);
        }
        for (int k = 0; k < FRAMES; k++) image_free(&frames[k]);
        video_close(whole);
    }
}

static void cut_files_and_pointers_are_refused_on_opening(void **state) {
    (void)state;
    const char *table_last_and_first[] = {"h264", "with_sound"};
    for (size_t i = 0; i < COUNT_OF(table_last_and_first); i++) {
        Buffer file = fixture_bytes(table_last_and_first[i]);
        for (size_t length = 0; length < file.length; length += 13)
            assert_refused(open_bytes(file.data, length), &err, "damaged.mp4: it is cut short");
        buffer_free(&file);
    }
    const char *pointer = "version https://git-lfs.github.com/spec/v1\n",
               *list = "#EXTM3U\na.mp4\n";
    assert_refused(open_bytes(pointer, strlen(pointer)), &err, "git lfs pull");
    assert_refused(open_bytes(list, strlen(list)), &err, "not an MP4 file");
    assert_refused(video_open("absent.mp4", &err), &err, "absent.mp4");
}

/* DAMAGE_TRIALS asks for a longer run. */
static void changed_bytes_are_refused_or_read_safely(void **state) {
    (void)state;
    const char *asked = getenv("DAMAGE_TRIALS");
    uint64_t trials = asked ? strtoull(asked, NULL, 10) : 300;
    for (uint64_t trial = 0; trial < trials; trial++) {
        Buffer file = fixture_bytes(names[trial % COUNT_OF(names)]);
        for (uint64_t i = 0; i < 4; i++)
            file.data[random_at(trial, 2 * i) % file.length] = (char)random_at(trial, 2 * i + 1);
        Video *video = open_bytes(file.data, file.length);
        if (!video) assert_refused(video, &err, "damaged.mp4");
        for (int64_t k = 0; video && k < min_i64(video_info(video).frames, FRAMES); k += 3)
            if (!video_read(decoder, video, k, &got, &err))
                assert_refused(false, &err, "damaged.mp4");
        video_close(video);
        buffer_free(&file);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frame_k_shows_k_in_any_order),
        cmocka_unit_test(frames_hidden_by_an_edit_list_are_not_counted),
        cmocka_unit_test(pixels_equal_ffmpegs_and_nvidias),
        cmocka_unit_test(no_packet_is_decoded_needlessly),
        cmocka_unit_test(drift_is_forgiven_and_a_gap_is_refused),
        cmocka_unit_test(a_failed_decode_is_an_error_and_never_another_frame),
        cmocka_unit_test(cut_files_and_pointers_are_refused_on_opening),
        cmocka_unit_test(changed_bytes_are_refused_or_read_safely),
    };
    decoder = video_decoder_create();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    video_decoder_free(decoder);
    return failures;
}
