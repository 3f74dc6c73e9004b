/* Runs a template on a conversation, with the variables that transformers gives it. */
#pragma once

#include "data/jinja/jinja.h"
#include "data/tokenizer/tokenizer.h"

typedef struct {
    JinjaTemplate *jinja;
    const Tokenizer *tokenizer;
    time_t now;
} Renderer;

/* All borrowed; `tools` and `options` (a row's chat_template_kwargs) may be NULL. */
typedef struct {
    Json *messages, *tools, *options;
} Conversation;

/* Some templates write a call only if it comes in another form than the usual one. */
typedef struct {
    bool null_content;     /* in place of an empty string */
    bool string_arguments; /* JSON text in place of an object */
} CallStyle;

bool render_chat(const Renderer *renderer, Conversation chat, bool add_generation_prompt,
                 JinjaOutput *out, Error *err);
/* Rewrites normalized messages in place. */
bool render_restyle_calls(Json *messages, CallStyle style, Error *err);
