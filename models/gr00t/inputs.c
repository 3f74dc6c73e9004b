#include "models/gr00t/inputs.h"

#include <math.h>
#include <string.h>

enum { PATCH_PIXELS = PATCH_SIDE * PATCH_SIDE, TOKEN_PIXELS = 4 * PATCH_PIXELS };

/* The uses of an example's key, after those of the kinds of rows. */
enum { DRAW_NOISE = ROW_KINDS, DRAW_TIME, DRAW_STATE_DROPOUT };

/* Counters below 2^32 give the keys of the tokens' rows. */
static uint64_t key_for(const Gr00tInputs *in, int64_t b, int use) {
    return random_at(in->sequences[b].dropout_key, (uint64_t)use << 32);
}

/* ---- Examples, real or the largest ---- */

static const Gr00tExample *example_at(const Gr00tInputs *in, int64_t b) {
    return in->sequences[b].inputs;
}

static int64_t image_count(const Gr00tInputs *in, int64_t b) {
    return in->sequences ? example_at(in, b)->images : in->model->setup.data.images;
}

static Gr00tImageSize image_size(const Gr00tInputs *in, int64_t b, int64_t image) {
    if (in->sequences) return example_at(in, b)->image_sizes[image];
    const Gr00tData *data = &in->model->setup.data;
    int64_t tokens = ceil_div(data->pixels, (int64_t)data->images * TOKEN_PIXELS);
    return (Gr00tImageSize){(int32_t)tokens * TOKEN_SIDE_PIXELS, TOKEN_SIDE_PIXELS};
}

static int64_t patches_in(Gr00tImageSize size) {
    return (int64_t)size.height * size.width / PATCH_PIXELS;
}

static int64_t image_tokens(const Gr00tInputs *in, int64_t b) {
    int64_t patches = 0;
    for (int64_t i = 0; i < image_count(in, b); i++) patches += patches_in(image_size(in, b, i));
    return patches / 4;
}

int example_embodiment(const Gr00tInputs *in, int64_t b) {
    const Gr00tData *data = &in->model->setup.data;
    int place = 0;
    while (in->sequences && place < data->embodiment_count &&
           data->embodiments[place] != example_at(in, b)->embodiment)
        place++;
    assert(place < data->embodiment_count);
    return place;
}

bool example_loses_state(const Gr00tInputs *in, int64_t b) {
    return in->sequences && random_unit(key_for(in, b, DRAW_STATE_DROPOUT), 0) <
                                in->model->setup.tuning.state_dropout_prob;
}

bool next_image_run(const Gr00tInputs *in, ImageRun *run) {
    int64_t height = 0, width = 0;
    run->first_patch += run->patches;
    while (run->next_example < in->examples) {
        Gr00tImageSize size = image_size(in, run->next_example, run->next_image);
        if (height && size.width != width) break;
        height += size.height;
        width = size.width;
        if (++run->next_image < image_count(in, run->next_example)) continue;
        run->next_example++;
        run->next_image = 0;
    }
    run->pixels = tensor_carve(in->pixels, run->first_patch * PATCH_PIXELS * IMAGE_CHANNELS, height,
                               width * IMAGE_CHANNELS);
    run->patches = height * width / PATCH_PIXELS;
    run->across = (int)(width / PATCH_SIDE);
    return height > 0;
}

/* ---- Rows. Patches attend within an image, and all others within an example. ---- */

static int64_t runs_of(const Gr00tInputs *in, int kind, int64_t b) {
    return kind == ROWS_PATCHES ? image_count(in, b) : 1;
}

static int64_t run_length(const Gr00tInputs *in, int kind, int64_t b, int64_t run) {
    const Gr00tData *data = &in->model->setup.data;
    switch (kind) {
    case ROWS_PATCHES: return patches_in(image_size(in, b, run));
    case ROWS_IMAGE_TOKENS: return image_tokens(in, b);
    case ROWS_TEXT_TOKENS:
        return in->sequences ? example_at(in, b)->tokens - image_tokens(in, b) : data->text_tokens;
    case ROWS_DIT: return data->state_steps + data->action_steps;
    default: return 1;
    }
}

static void fill_rows(const Gr00tInputs *in, int kind, uint64_t *keys, int32_t *offsets) {
    *offsets = 0;
    for (int64_t b = 0; b < in->examples; b++) {
        uint64_t key = key_for(in, b, kind), row = 0;
        for (int64_t run = 0; run < runs_of(in, kind, b); run++, offsets++) {
            int64_t length = run_length(in, kind, b, run);
            offsets[1] = offsets[0] + (int32_t)length;
            while (length--) *keys++ = random_at(key, row++);
        }
    }
}

static Rows stage_rows(const Gr00tInputs *in, Stage *stage, int kind) {
    int64_t count = 0, runs = 0, longest = 0;
    for (int64_t b = 0; b < in->examples; b++) {
        for (int64_t run = 0; run < runs_of(in, kind, b); run++, runs++) {
            count += run_length(in, kind, b, run);
            longest = max_i64(longest, run_length(in, kind, b, run));
        }
    }
    Rows rows = {.keys = arena_tensor(&stage->device, DTYPE_U64, 1, count),
                 .longest = (int)longest};
    rows.offsets = arena_tensor(&stage->device, DTYPE_I32, 1, runs + 1);
    if (stage->host)
        fill_rows(in, kind, stage_twin(stage, rows.keys), stage_twin(stage, rows.offsets));
    return rows;
}

/* ---- Images and prompts ---- */

/* The weights of `from` inputs in output j of `to`: a triangle, widened when shrinking. */
static void triangle(double *weights, int from, int to, int j) {
    double step = (double)from / to, total = 0;
    for (int i = 0; i < from; i++)
        total += weights[i] = fmax(1 - fabs(i + 0.5 - (j + 0.5) * step) / fmax(step, 1), 0);
    for (int i = 0; i < from; i++) weights[i] /= total;
}

static void fill_resampling(float *out, int side, Gr00tImageSize size) {
    enum { LARGEST_SIDE = 256 };
    double down[LARGEST_SIDE], across[LARGEST_SIDE];
    assert(side <= LARGEST_SIDE);
    for (int y = 0; y < size.height / PATCH_SIDE; y++) {
        triangle(down, side, size.height / PATCH_SIDE, y);
        for (int x = 0; x < size.width / PATCH_SIDE; x++) {
            triangle(across, side, size.width / PATCH_SIDE, x);
            for (int i = 0; i < side; i++)
                for (int j = 0; j < side; j++) *out++ = (float)(down[i] * across[j]);
        }
    }
}

static void fill_images(const Gr00tInputs *in, const Stage *stage) {
    uint8_t *pixels = stage_twin(stage, in->pixels);
    float *resampling = stage_twin(stage, in->resampling);
    Gr00tImageSize before = {0};
    for (int64_t b = 0; b < in->examples; b++) {
        size_t bytes = (size_t)image_tokens(in, b) * TOKEN_PIXELS * IMAGE_CHANNELS;
        memcpy(pixels, example_at(in, b)->pixels, bytes);
        pixels += bytes;
        for (int64_t i = 0; i < image_count(in, b); i++) {
            Gr00tImageSize size = image_size(in, b, i);
            int64_t count = patches_in(size) * in->resampling.cols;
            assert(size.height % TOKEN_SIDE_PIXELS == 0 && size.width % TOKEN_SIDE_PIXELS == 0);
            if (size.height == before.height && size.width == before.width)
                memcpy(resampling, resampling - count, (size_t)count * sizeof *resampling);
            else
                fill_resampling(resampling, in->model->config.vision.table_side, size);
            resampling += count;
            before = size;
        }
    }
}

static void fill_prompts(const Gr00tInputs *in, const Stage *stage) {
    int32_t *text_ids = stage_twin(stage, in->text_ids),
            *text_rows = stage_twin(stage, in->text_rows);
    int32_t *image_rows = stage_twin(stage, in->image_rows), row = 0;
    for (int64_t b = 0; b < in->examples; b++) {
        const Gr00tExample *example = example_at(in, b);
        const int32_t *end_of_images = image_rows + image_tokens(in, b);
        for (int32_t i = 0; i < example->tokens; i++, row++) {
            if (example->ids[i] == in->model->config.image_token_id) {
                *image_rows++ = row;
            } else {
                *text_ids++ = example->ids[i];
                *text_rows++ = row;
            }
        }
        assert(image_rows == end_of_images);
    }
}

/* ---- The flow from noise, at time 0, to actions, at time 1 ---- */

static float normal(uint64_t key, int64_t i) {
    double radius = sqrt(-2 * log(1 - random_unit(key, 2 * (uint64_t)i)));
    return (float)(radius * cos(2 * M_PI * random_unit(key, 2 * (uint64_t)i + 1)));
}

/* Beta(alpha, 1) is a uniform value to the power 1 / alpha. */
static float draw_time(const Gr00tInputs *in, int64_t b) {
    const Gr00tConfig *config = &in->model->config;
    if (example_at(in, b)->time) return *example_at(in, b)->time;
    double beta = pow(random_unit(key_for(in, b, DRAW_TIME), 0), 1 / config->noise_alpha);
    return (float)(config->noise_limit * (1 - beta));
}

static void sinusoids(float *sines, float *cosines, int64_t count, int64_t divisor,
                      int64_t bucket) {
    for (int64_t i = 0; i < count; i++) {
        double angle = (double)bucket * pow(10000, -(double)i / (double)divisor);
        sines[i] = (float)sin(angle);
        cosines[i] = (float)cos(angle);
    }
}

static float *row_of(const Stage *stage, Tensor tensor, int64_t row) {
    return stage_twin(stage, tensor_rows(tensor, row, 1));
}

/* The two codes differ in the order of their halves, and in their lowest frequency. */
static void fill_codes(const Gr00tInputs *in, const Stage *stage, int64_t row, int64_t bucket) {
    float *code = row_of(stage, in->action_codes, row);
    int64_t half = in->action_codes.cols / 2;
    sinusoids(code, code + half, half, half, bucket);
    code = row_of(stage, in->time_codes, row);
    half = TIME_CODE_WIDTH / 2;
    sinusoids(code + half, code, half, half - 1, bucket);
}

/* Moves the chunk from the noise that it holds to a point on the way. */
static void fill_target(const Gr00tInputs *in, const Stage *stage, int64_t b, float *chunk) {
    const Gr00tData *data = &in->model->setup.data;
    const Gr00tExample *example = example_at(in, b);
    int64_t first = b * (data->state_steps + data->action_steps);
    int64_t lead = (int64_t)data->state_steps * data->action_width;
    float *velocity = row_of(stage, in->velocity, first), *mask = row_of(stage, in->mask, first);
    float t = draw_time(in, b);
    for (int64_t i = 0; i < lead; i++) velocity[i] = mask[i] = 0;
    for (int64_t i = 0; i < (int64_t)data->action_steps * data->action_width; i++) {
        velocity[lead + i] = example->action[i] - chunk[i];
        mask[lead + i] = example->action_mask[i];
        chunk[i] = (1 - t) * chunk[i] + t * example->action[i];
    }
    fill_codes(in, stage, b, (int64_t)(t * (float)in->model->config.time_buckets));
}

static void fill_flow(const Gr00tInputs *in, const Stage *stage, int64_t b, bool sampling) {
    const Gr00tConfig *config = &in->model->config;
    const Gr00tData *data = &in->model->setup.data;
    const Gr00tExample *example = example_at(in, b);
    float *chunk = row_of(stage, in->chunk, b * data->action_steps);
    int32_t *owners = stage_twin(stage, in->example_of_step);
    uint64_t key = key_for(in, b, DRAW_NOISE);

    memcpy(row_of(stage, in->state, b * data->state_steps), example->state,
           sizeof(float) * (size_t)data->state_steps * (size_t)data->state_width);
    for (int64_t step = 0; step < data->action_steps; step++)
        owners[b * data->action_steps + step] = (int32_t)b;
    for (int64_t i = 0; i < (int64_t)data->action_steps * data->action_width; i++)
        chunk[i] = example->noise ? example->noise[i] : normal(key, i);
    if (!sampling) fill_target(in, stage, b, chunk);
    for (int64_t round = 0; sampling && round < config->sampling_rounds; round++)
        fill_codes(in, stage, round * in->examples + b,
                   round * config->time_buckets / config->sampling_rounds);
}

/* ---- The whole ---- */

static void lay_out(Gr00tInputs *in, const Batch *batch, Arena *arena) {
    const Gr00tConfig *config = &in->model->config;
    const Gr00tData *data = &in->model->setup.data;
    int64_t patches = batch_rows(batch, ROWS_PATCHES), text = batch_rows(batch, ROWS_TEXT_TOKENS);
    int64_t steps = in->examples * data->action_steps,
            codes = in->examples * config->sampling_rounds;
    int64_t side = config->vision.table_side;

    in->pixels = arena_tensor(arena, DTYPE_U8, 1, patches * PATCH_PIXELS * IMAGE_CHANNELS);
    in->resampling = arena_tensor(arena, DTYPE_F32, patches, side * side);
    in->text_ids = arena_tensor(arena, DTYPE_I32, 1, text);
    in->text_rows = arena_tensor(arena, DTYPE_I32, 1, text);
    in->image_rows = arena_tensor(arena, DTYPE_I32, 1, batch_rows(batch, ROWS_IMAGE_TOKENS));
    in->state = arena_tensor(arena, DTYPE_F32, in->examples * data->state_steps, data->state_width);
    in->chunk = arena_tensor(arena, DTYPE_F32, steps, data->action_width);
    in->example_of_step = arena_tensor(arena, DTYPE_I32, 1, steps);
    in->velocity = arena_tensor(arena, DTYPE_F32, batch_rows(batch, ROWS_DIT), data->action_width);
    in->mask = arena_tensor(arena, DTYPE_F32, batch_rows(batch, ROWS_DIT), data->action_width);
    in->action_codes = arena_tensor(arena, DTYPE_F32, codes, config->dit.width);
    in->time_codes = arena_tensor(arena, DTYPE_F32, codes, TIME_CODE_WIDTH);
}

void gr00t_stage(const Model *model, Batch *batch, Stage *stage) {
    const Gr00t *g = (const Gr00t *)model;
    const Gr00tData *data = &g->setup.data;
    Gr00tInputs *in = batch->inputs;
    *in = (Gr00tInputs){g, stage->sequences,
                        .examples = stage->host ? stage->count
                                                : max_i64(batch->tokens.cols / data->tokens, 1)};
    for (int kind = ROWS_PATCHES; kind <= ROWS_EXAMPLES; kind++)
        batch->rows[kind] = stage_rows(in, stage, kind);
    lay_out(in, batch, &stage->device);
    batch->samples =
        tensor_carve(in->chunk, 0, in->examples, (int64_t)data->action_steps * data->action_width);
    if (!stage->host) return;

    fill_images(in, stage);
    fill_prompts(in, stage);
    for (int64_t b = 0; b < in->examples; b++) fill_flow(in, stage, b, batch->sampling);
}
