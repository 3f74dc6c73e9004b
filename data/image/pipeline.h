/* From a camera's frame to what GR00T sees: letterbox, resize, crop, resize, rotate, jitter, and a
 * last resize to whole tokens. */
#pragma once

#include "data/image/jitter.h"

typedef struct {
    bool letterbox;              /* pads to a square with black */
    int shortest_edge;           /* 256 in the released model */
    double crop_fraction;        /* 0.95 */
    int side_multiple;           /* 28: the pixels along a token */
    double rotation_degrees;     /* the largest angle; 0 for none */
    double jitter[JITTER_KINDS]; /* the largest changes; 0 for none */
} ImageSettings;

/* One sample's augmentation, which serves all its images. {0} is evaluation's: the centre crop. */
typedef struct {
    bool shifted;
    double crop_x, crop_y; /* if shifted, where in the slack the crop is: in [0, 1) */
    double degrees;        /* anticlockwise */
    int jitter_count;
    struct {
        JitterKind kind;
        double amount;
    } jitters[JITTER_KINDS];
} ImageDraw;

ImageDraw image_draw(const ImageSettings *settings, uint64_t key); /* a pure function */

/* The size of the result for frames of this size. Call it before image_prepare: it refuses
 * settings and sizes that the pipeline cannot take. */
bool image_prepared_size(const ImageSettings *settings, int frame_width, int frame_height,
                         int *width, int *height, Error *err);

/* One thread's working memory. It stops allocating once it has seen each size of frame. */
typedef struct ImagePipeline ImagePipeline;

ImagePipeline *image_pipeline_create(void);
void image_pipeline_free(ImagePipeline *pipeline);

/* The result is the pipeline's, and valid until its next call. */
const Image *image_prepare(ImagePipeline *pipeline, const Image *frame,
                           const ImageSettings *settings, const ImageDraw *draw);
