/* Works out each data set's image sizes and prompts, so that a sample's tokens are known without
 * decoding it. */
#include <inttypes.h>

#include "data/robot/internal.h"

enum { MAX_PIXELS = 1 << 26 };

static bool size_images(const Robot *robot, Inputs *inputs, const Episode *episode, Error *err) {
    const Modality *video = &robot->config.video;
    bool is_first = !inputs->image_sizes;
    if (is_first) inputs->image_sizes = NEW_ARRAY(RobotImageSize, robot->shape.images);
    for (int32_t i = 0; i < robot->shape.images; i++) {
        const Footage *footage = &episode->cameras[i % video->count];
        const char *camera = video->groups[i % video->count].key;
        RobotImageSize size, *usual = &inputs->image_sizes[i];
        if (!image_prepared_size(&robot->processor.images, footage->width, footage->height,
                                 &size.width, &size.height, err))
            return error_at(err, "camera \"%s\"", camera);
        if (is_first) *usual = size;
        if (size.width != usual->width || size.height != usual->height)
            return refuse(err,
                          "the camera \"%s\" is %dx%d, another shape than in earlier episodes: "
                          "turn letterbox on, or leave the episode out",
                          camera, footage->width, footage->height);
    }
    return true;
}

static bool make_prompts(Robot *robot, const Tokenizer *tokenizer, const Episode *episode,
                         Error *err) {
    Inputs *inputs = &robot->inputs[episode->dataset];
    RobotShape *shape = &robot->shape;
    int64_t pixels = 0;
    for (int32_t i = 0; i < shape->images; i++)
        pixels += (int64_t)inputs->image_sizes[i].height * inputs->image_sizes[i].width;
    if (pixels > MAX_PIXELS)
        return refuse(err, "a sample's images are over the limit of %d pixels", MAX_PIXELS);
    shape->max_pixels = (int32_t)max_i64(shape->max_pixels, pixels);

    const int32_t *tasks = episode->row_tasks ? episode->row_tasks : episode->tasks.items;
    int64_t count = episode->row_tasks ? episode->length : (int64_t)episode->tasks.count;
    for (int64_t i = 0; i < count; i++) {
        Prompt *prompt = &inputs->prompts[tasks[i]];
        if (prompt->text) continue;
        if (!prompt_make(
                prompt, tokenizer, robot->recordings[episode->dataset].tasks.items[tasks[i]],
                robot->processor.formalize_language, inputs->image_sizes, shape->images, err))
            return false;
        shape->max_tokens = (int32_t)max_i64(shape->max_tokens, prompt->tokens);
        shape->max_text_tokens = (int32_t)max_i64(
            shape->max_text_tokens, prompt->tokens - pixels / TOKEN_SIDE / TOKEN_SIDE);
        for (int32_t t = 0; t < prompt->tokens; t++)
            shape->largest_token_id = (int32_t)max_i64(shape->largest_token_id, prompt->ids[t]);
    }
    return true;
}

static bool prepare_list(Robot *robot, const Tokenizer *tokenizer, const SampleList *list,
                         Error *err) {
    for (size_t i = 0; i < list->episodes.count; i++) {
        const Episode *episode = list->episodes.items[i];
        if (episode->length == 0) continue;
        if (!size_images(robot, &robot->inputs[episode->dataset], episode, err) ||
            !make_prompts(robot, tokenizer, episode, err))
            return error_at(err, "%s: episode %" PRId64, robot->recordings[episode->dataset].name,
                            episode->index);
    }
    return true;
}

bool robot_prepare_inputs(Robot *robot, const RobotSpec *spec, Error *err) {
    Tokenizer *tokenizer = prompt_tokenizer_load(spec->model_dir, spec->backbone_path, err);
    if (!tokenizer) return false;
    robot->shape.image_token_id = tokenizer_find(tokenizer, IMAGE_TOKEN);
    for (int i = 0; i < robot->dataset_count; i++)
        robot->inputs[i].prompts = NEW_ARRAY(Prompt, robot->recordings[i].tasks.count);
    bool ok = prepare_list(robot, tokenizer, &robot->training, err) &&
              prepare_list(robot, tokenizer, &robot->held_out, err);
    tokenizer_free(tokenizer);
    return ok;
}
