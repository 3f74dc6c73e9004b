#include "engine/train/plot.h"

#include <math.h>
#include <string.h>

#include "base/files.h"
#include "data/tokenizer/unicode.h"

/* In pixels. A cell is a panel with its name above it, and its scales to the left and below. */
enum {
    HEADER = 56,
    CELL_WIDTH = 480,
    CELL_HEIGHT = 170,
    LEFT = 64,
    TOP = 24,
    PANEL_WIDTH = 400,
    PANEL_HEIGHT = 116
};

static const char style[] =
    "text{font:12px sans-serif;fill:#444}.title{font-size:16px}.title,.joint{font-weight:bold}"
    "path{fill:none;stroke-linecap:round;stroke-linejoin:round}.grid{stroke:#ddd}"
    ".recorded{stroke:#0072b2;stroke-width:2}.predicted{stroke:#d55e00;stroke-width:1.3}";

/* Names are users' text, and XML cannot hold control characters or invalid UTF-8. */
static void put_label(Buffer *svg, const char *class, int x, int y, const char *text) {
    Buffer printable = {0}, valid = {0};
    buffer_append_printable(&printable, text, strlen(text));
    utf8_append_repaired(&valid, buffer_text(&printable), printable.length);
    buffer_printf(svg, "<text class='%s' x='%d' y='%d'>", class, x, y);
    for (const char *at = buffer_text(&valid); *at; at++) {
        if (strchr("<>&", *at))
            buffer_printf(svg, "&#%d;", *at);
        else
            buffer_putc(svg, *at);
    }
    buffer_puts(svg, "</text>\n");
    buffer_free(&printable);
    buffer_free(&valid);
}

/* ---- Scales ---- */

typedef struct {
    double low, high;
} Range;

static Range joint_range(const MotionPlot *plot, int joint) {
    Range range = {INFINITY, -INFINITY};
    for (int64_t i = joint; i < plot->frames * plot->joints; i += plot->joints) {
        const double values[] = {plot->recorded[i], plot->predicted[i]};
        for (size_t v = 0; v < COUNT_OF(values); v++)
            if (isfinite(values[v]))
                range = (Range){fmin(range.low, values[v]), fmax(range.high, values[v])};
    }
    if (range.low > range.high) range = (Range){0, 0};
    /* The least margin keeps a still joint's ticks apart in six digits. */
    double margin = fmax(0.05 * (range.high - range.low), 1e-4 * fabs(range.high));
    if (margin == 0) margin = 1;
    return (Range){range.low - margin, range.high + margin};
}

static double place(Range range, double value) {
    return (value - range.low) / (range.high - range.low);
}

/* 1, 2 or 5 times a power of ten, for at most `ticks` steps. */
static double tick_step(Range range, int ticks) {
    double least = (range.high - range.low) / ticks, power = pow(10, floor(log10(least)));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

static void put_grid(Buffer *svg, Range seconds, Range values) {
    double step = tick_step(values, 5);
    for (int64_t i = (int64_t)ceil(values.low / step); (double)i * step <= values.high; i++) {
        double y = PANEL_HEIGHT * (1 - place(values, (double)i * step));
        buffer_printf(svg, "<path class='grid' d='M0 %.1fh%d'/>", y, PANEL_WIDTH);
        buffer_printf(svg, "<text x='-6' y='%.1f' text-anchor='end'>%g</text>\n", y + 4,
                      (double)i * step);
    }
    step = tick_step(seconds, 8);
    for (int i = 0; i * step <= seconds.high; i++) {
        double x = PANEL_WIDTH * place(seconds, i * step);
        buffer_printf(svg, "<path class='grid' d='M%.1f 0v%d'/>", x, PANEL_HEIGHT);
        buffer_printf(svg, "<text x='%.1f' y='%d' text-anchor='middle'>%g s</text>\n", x,
                      PANEL_HEIGHT + 15, i * step);
    }
}

/* ---- Panels ---- */

static int64_t last_frame(const MotionPlot *plot) {
    return max_i64(plot->frames - 1, 1);
}

/* The line breaks every `steps` frames. A piece starts with a dot, so that one of one frame shows.
 */
static void put_line(Buffer *svg, const char *class, const MotionPlot *plot, const float *values,
                     int64_t steps, Range range) {
    buffer_printf(svg, "<path class='%s' d='", class);
    bool joined = false;
    for (int64_t frame = 0; frame < plot->frames; frame++) {
        float value = values[frame * plot->joints];
        if (isfinite(value))
            buffer_printf(svg, joined ? "L%.1f %.1f" : "M%.1f %.1fh0",
                          PANEL_WIDTH * (double)frame / (double)last_frame(plot),
                          PANEL_HEIGHT * (1 - place(range, value)));
        joined = isfinite(value) && (frame + 1) % steps != 0;
    }
    buffer_puts(svg, "'/>\n");
}

static void put_panel(Buffer *svg, const MotionPlot *plot, int joint, int columns) {
    Range range = joint_range(plot, joint);
    buffer_printf(svg, "<g transform='translate(%d %d)'>\n", joint % columns * CELL_WIDTH + LEFT,
                  HEADER + joint / columns * CELL_HEIGHT + TOP);
    put_label(svg, "joint", 0, -8, plot->joint_names[joint]);
    put_grid(svg, (Range){0, (double)last_frame(plot) / plot->fps}, range);
    put_line(svg, "recorded", plot, plot->recorded + joint, plot->frames, range);
    put_line(svg, "predicted", plot, plot->predicted + joint, plot->chunk_steps, range);
    buffer_puts(svg, "</g>\n");
}

bool plot_motion(const char *path, const MotionPlot *plot, Error *err) {
    assert(plot->fps > 0 && plot->chunk_steps > 0);
    int columns = plot->joints > 12 ? 3 : 2;
    int width = columns * CELL_WIDTH;
    int height = HEADER + (int)ceil_div(plot->joints, columns) * CELL_HEIGHT;
    Buffer svg = {0};
    buffer_printf(&svg,
                  "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "
                  "viewBox='0 0 %d %d'>\n<style>%s</style>\n"
                  "<rect width='100%%' height='100%%' fill='white'/>\n",
                  width, height, width, height, style);
    put_label(&svg, "title", LEFT, 22, plot->title);
    buffer_printf(&svg,
                  "<g transform='translate(%d 40)'>"
                  "<path class='recorded' d='M0 0h20'/><text x='26' y='4'>recorded</text>"
                  "<path class='predicted' d='M100 0h20'/>"
                  "<text x='126' y='4'>predicted, %d frames at a time</text></g>\n",
                  LEFT, plot->chunk_steps);
    for (int joint = 0; joint < plot->joints; joint++) put_panel(&svg, plot, joint, columns);
    buffer_puts(&svg, "</svg>\n");
    bool ok = file_write(path, svg.data, svg.length, err);
    buffer_free(&svg);
    return ok;
}
