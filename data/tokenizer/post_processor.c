/* Reads the template for a single text. A ByteLevel step only trims spaces from offsets, which is
 * left out on purpose: a token's span decides whether it is trained, so it keeps all its bytes. */
#include "data/tokenizer/post_processor.h"

#include <string.h>

enum { MAX_TOKENS_ON_A_SIDE = 64 };

typedef struct {
    PostProcessor *post;
    int32_t vocab_size;
    bool has_template;
} Reading;

static bool read_special(const Reading *reading, const Json *step, const Json *piece, Ids *side,
                         Error *err) {
    const char *name = json_get_string(json_get(piece, "SpecialToken"), "id", "");
    const Json *ids = json_get(json_get(json_get(step, "special_tokens"), name), "ids");
    if (!json_length(ids)) return refuse(err, "\"special_tokens\" has no ids for \"%.80s\"", name);
    for (size_t i = 0; i < json_length(ids); i++) {
        const Json *value = json_object_array_get_idx(ids, i);
        int64_t id = json_object_is_type(value, json_type_int) ? json_object_get_int64(value) : -1;
        if (id < 0 || id >= reading->vocab_size)
            return refuse(err, "the id of \"%.80s\" is not in the vocabulary", name);
        if (side->count == MAX_TOKENS_ON_A_SIDE)
            return refuse(err, "over the limit of %d tokens on a side", MAX_TOKENS_ON_A_SIDE);
        vector_push(side, (int32_t)id);
    }
    return true;
}

static bool read_template(Reading *reading, const Json *step, Error *err) {
    if (reading->has_template) return refuse(err, "not supported twice");
    reading->has_template = true;
    const Json *pieces = json_get(step, "single");
    size_t texts = 0;
    for (size_t i = 0; i < json_length(pieces); i++) {
        const Json *piece = json_object_array_get_idx(pieces, i);
        Ids *side = texts ? &reading->post->after : &reading->post->before;
        if (json_get(piece, "Sequence"))
            texts++;
        else if (!read_special(reading, step, piece, side, err))
            return false;
    }
    return texts == 1 || refuse(err, "\"single\" must hold the text once");
}

static bool read_step(void *stage, const char *type, const Json *step, Error *err) {
    if (strcmp(type, "TemplateProcessing") == 0) return read_template(stage, step, err);
    return strcmp(type, "ByteLevel") == 0 ||
           stage_refuse_type("ByteLevel and TemplateProcessing", err);
}

bool post_processor_read(PostProcessor *post, const Json *definition, int32_t vocab_size,
                         Error *err) {
    Reading reading = {post, vocab_size, false};
    return stage_read(definition, "post_processor", "processors", read_step, &reading, err);
}

void post_processor_free(PostProcessor *post) {
    free(post->before.items);
    free(post->after.items);
}
