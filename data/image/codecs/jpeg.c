#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

#include "data/image/codecs.h"

typedef struct {
    struct jpeg_error_mgr manager; /* first, so that libjpeg's pointer leads here */
    jmp_buf way_out;
    Error *err;
} Faults;

static void on_error(j_common_ptr jpeg) {
    Faults *faults = (Faults *)jpeg->err;
    char message[JMSG_LENGTH_MAX];
    faults->manager.format_message(jpeg, message);
    error_set(faults->err, EXIT_BAD_INPUT, "the JPEG cannot be read (%s): fetch it again", message);
    longjmp(faults->way_out, 1);
}

/* libjpeg would fill lost data with grey. Other warnings, such as of the stray bytes that webcams
 * leave between markers, lose nothing. */
static void on_message(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                      code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
        on_error(jpeg);
}

static bool try_reading(Image *out, j_decompress_ptr jpeg, const uint8_t *bytes, size_t length,
                        Faults *faults) {
    if (setjmp(faults->way_out)) return false;
    jpeg_create_decompress(jpeg);
    jpeg_mem_src(jpeg, bytes, length);
    jpeg_read_header(jpeg, TRUE);
    if (!image_check_size(jpeg->image_width, jpeg->image_height, faults->err)) return false;
    if (jpeg->num_components != 1 && jpeg->num_components != 3)
        return refuse(faults->err, "the JPEG is neither grey nor RGB: convert it");
    jpeg->out_color_space = JCS_RGB;
    jpeg_start_decompress(jpeg);
    image_set_size(out, (int)jpeg->output_width, (int)jpeg->output_height);
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = image_row(out, (int)jpeg->output_scanline);
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    return true;
}

bool decode_jpeg(Image *out, const uint8_t *bytes, size_t length, Error *err) {
    Faults faults = {.err = err};
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&faults.manager)};
    faults.manager.error_exit = on_error;
    faults.manager.emit_message = on_message;
    bool ok = try_reading(out, &jpeg, bytes, length, &faults);
    jpeg_destroy_decompress(&jpeg);
    return ok;
}
