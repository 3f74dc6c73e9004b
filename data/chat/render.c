/* The variables are built anew for each render, because json-c's reference counts cannot be shared
 * between threads. */
#include "data/chat/render.h"

#include <string.h>

#include "data/chat/messages.h"

bool render_chat(const Renderer *renderer, Conversation chat, bool add_generation_prompt,
                 JinjaOutput *out, Error *err) {
    static const char *const roles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                        "pad_token", "cls_token", "mask_token"};
    Json *variables = json_object_new_object();
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        const char *token = tokenizer_role(renderer->tokenizer, roles[i]);
        if (token) json_set_string(variables, roles[i], token);
    }
    json_set(variables, "documents", NULL);
    if (chat.options) {
        json_object_object_foreach(chat.options, key, value)
            json_set(variables, key, json_object_get(value));
    }
    json_set(variables, "messages", json_object_get(chat.messages));
    json_set(variables, "tools", json_object_get(chat.tools));
    json_set_bool(variables, "add_generation_prompt", add_generation_prompt);
    bool ok = jinja_render(renderer->jinja, variables, renderer->now, out, err);
    json_object_put(variables);
    return ok;
}

/* Through the tojson filter, which spaces and spells values as Python does. */
static bool encode_arguments(Json *function, Error *err) {
    static const char source[] = "{{ arguments | tojson }}";
    JinjaTemplate *encoder = jinja_compile("arguments", source, strlen(source), err);
    JinjaOutput out = {0};
    bool ok = encoder && jinja_render(encoder, function, 0, &out, err);
    if (ok) json_set(function, "arguments", json_string_of(out.text.data, out.text.length));
    jinja_output_free(&out);
    if (encoder) jinja_free(encoder);
    return ok;
}

bool render_restyle_calls(Json *messages, CallStyle style, Error *err) {
    for (size_t i = 0; i < json_length(messages); i++) {
        Json *message = json_object_array_get_idx(messages, i);
        Json *calls = json_get(message, "tool_calls");
        if (calls && style.null_content && !json_string_bytes(json_get(message, "content")))
            json_set(message, "content", NULL);
        for (size_t k = 0; style.string_arguments && k < json_length(calls); k++)
            if (!encode_arguments(function_of(json_object_array_get_idx(calls, k)), err))
                return false;
    }
    return true;
}
