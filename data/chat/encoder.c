/* A chat is rendered twice, for its ids and for the audit. It is rendered again if its own text
 * holds marks, and its prompt is rendered if it has one. */
#include "data/chat/encoder.h"

#include <string.h>

#include "data/chat/format.h"
#include "data/chat/messages.h"
#include "data/chat/probe.h"

#define MARKING_CURE                                                                               \
    "wrap the template's replies in {%% generation %%} and {%% endgeneration %%}, set "            \
    "chat_template to chatml or llama3, or train on all tokens with assistant_only_loss false"

enum { REMEMBERED_OPTIONS = 8 };

/* The marks of a template under one value of chat_template_kwargs. */
typedef struct {
    const ChatTemplate *template;
    char *options;
    TurnMarks marks;
} KnownMarks;

struct ChatEncoder {
    const ChatFormat *format;
    KnownMarks known[REMEMBERED_OPTIONS];
    size_t learned;

    /* Of the chat in hand. */
    const Renderer *renderer;
    const TurnMarks *marks;
    JinjaOutput whole, other;
    TextSpans spans;
    Tokens tokens;
    VECTOR(bool) is_target;
};

ChatEncoder *chat_encoder_create(const ChatFormat *chat) {
    ChatEncoder *encoder = NEW(ChatEncoder);
    encoder->format = chat;
    return encoder;
}

static void forget(KnownMarks *known) {
    free(known->options);
    turn_marks_free(&known->marks);
}

void chat_encoder_free(ChatEncoder *encoder) {
    if (!encoder) return;
    for (size_t i = 0; i < REMEMBERED_OPTIONS; i++) forget(&encoder->known[i]);
    jinja_output_free(&encoder->whole);
    jinja_output_free(&encoder->other);
    free(encoder->spans.items);
    free(encoder->tokens.items);
    free(encoder->is_target.items);
    free(encoder);
}

static bool check_options(const Json *options, Error *err) {
    static const char *const reserved[] = {"messages", "tools", "chat_template",
                                           "add_generation_prompt", "continue_final_message"};
    if (options && !json_is_object(options))
        return refuse(err, "\"chat_template_kwargs\" is %s: write an object", json_kind(options));
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (json_object_object_get_ex(options, reserved[i], NULL))
            return refuse(err, "\"chat_template_kwargs\" cannot set \"%s\": remove it from there",
                          reserved[i]);
    return true;
}

static const TurnMarks *marks_for(ChatEncoder *encoder, const ChatTemplate *template,
                                  Json *options) {
    if (!options) return &template->marks;
    const char *text = json_compact(options);
    for (size_t i = 0; i < REMEMBERED_OPTIONS; i++) {
        const KnownMarks *known = &encoder->known[i];
        if (known->template == template && strcmp(known->options, text) == 0) return &known->marks;
    }
    KnownMarks *slot = &encoder->known[encoder->learned++ % REMEMBERED_OPTIONS];
    forget(slot);
    *slot = (KnownMarks){.template = template, .options = xstrdup(text)};
    slot->marks = probe_marks(&template->renderer, options, template->needs_tools);
    return &slot->marks;
}

static bool refuse_unsure(const TurnMarks *marks, Error *err) {
    if (!marks->ends.count)
        return refuse(err, "the chat template ends a reply with no special token of this "
                           "tokenizer, so its end cannot be told: " MARKING_CURE);
    return refuse(err, "cannot tell for certain which text the chat template wrote for the "
                       "assistant: " MARKING_CURE);
}

/* Sets `*end` to the length of the prompt's render if the whole chat starts with it, else to 0. */
static bool measure_prompt(ChatEncoder *encoder, Conversation chat, size_t messages, size_t *end,
                           Error *err) {
    Conversation prompt = {json_object_new_array(), chat.tools, chat.options};
    for (size_t i = 0; i < messages; i++)
        json_object_array_add(prompt.messages,
                              json_object_get(json_object_array_get_idx(chat.messages, i)));
    bool ok = render_chat(encoder->renderer, prompt, true, &encoder->other, err);
    json_object_put(prompt.messages);
    const Buffer *start = &encoder->other.text, *whole = &encoder->whole.text;
    bool is_prefix = ok && start->length <= whole->length &&
                     memcmp(buffer_text(start), buffer_text(whole), start->length) == 0;
    *end = is_prefix ? start->length : 0;
    return ok;
}

/* Disarms the chat. Gives a render that lines up with the whole one byte for byte and holds only
 * the template's own marks, or NULL if there is none. */
static const JinjaOutput *render_disarmed(ChatEncoder *encoder, Conversation chat) {
    if (!turns_disarm(encoder->marks, chat)) return &encoder->whole;
    Error ignored;
    bool lines_up = render_chat(encoder->renderer, chat, false, &encoder->other, &ignored) &&
                    encoder->other.text.length == encoder->whole.text.length;
    return lines_up ? &encoder->other : NULL;
}

/* Fills the spans with the assistant's turns, and tells whether they are certain. */
static bool find_turns(ChatEncoder *encoder, const JinjaOutput *disarmed, const Json *messages,
                       bool confirmed) {
    if (!jinja_has_generation_blocks(encoder->renderer->jinja))
        return confirmed && disarmed &&
               turns_find(encoder->marks, &disarmed->text, messages, &encoder->spans);
    turns_from_blocks(encoder->marks, confirmed && disarmed, disarmed ? disarmed : &encoder->whole,
                      &encoder->spans);
    return true;
}

/* The span of the reply-th assistant message, or NULL unless each has exactly one. */
static TextSpan *span_of_reply(ChatEncoder *encoder, size_t reply, size_t replies) {
    return encoder->spans.count == replies ? &encoder->spans.items[reply] : NULL;
}

static bool mute_unweighted_replies(ChatEncoder *encoder, const Json *messages, Error *err) {
    size_t count = json_length(messages), replies = messages_count_assistant(messages, count);
    for (size_t i = 0, reply = 0; i < count; i++) {
        const Json *message = json_object_array_get_idx(messages, i);
        if (!message_is_assistant(message)) continue;
        TextSpan *span = span_of_reply(encoder, reply++, replies);
        if (json_get_number(message, "weight", 1) != 0) continue;
        if (!span)
            return refuse(err,
                          "message %zu: its \"weight\" cannot be applied, because the chat "
                          "template joins or splits replies: remove the weight",
                          i + 1);
        span->end = span->start;
    }
    return true;
}

/* For a prompt that is written differently once its completion follows. */
static bool find_completion(ChatEncoder *encoder, const Json *messages, size_t prompt_messages,
                            size_t *start, Error *err) {
    size_t replies = messages_count_assistant(messages, json_length(messages));
    size_t first = messages_count_assistant(messages, prompt_messages);
    if (first == replies) {
        *start = encoder->whole.text.length;
        return true;
    }
    const TextSpan *span = span_of_reply(encoder, first, replies);
    if (!span)
        return refuse(err, "cannot tell where the completion starts, because the chat template "
                           "joins or splits replies: write the row as \"messages\"");
    *start = span->start;
    return true;
}

/* Leaves in the spans the bytes of the whole render that are targets. */
static bool choose_spans(ChatEncoder *encoder, Conversation chat, ChatTargets targets, Audit *audit,
                         Error *err) {
    size_t start = 0;
    if (targets.prompt_messages &&
        !measure_prompt(encoder, chat, targets.prompt_messages, &start, err))
        return false;
    bool start_unknown = targets.prompt_messages && !start;
    bool needs_turns = targets.assistant_only || start_unknown;

    const JinjaOutput *disarmed = render_disarmed(encoder, chat);
    if (!audit_chat(encoder->renderer, encoder->marks, chat, audit, err)) return false;
    if (needs_turns && !find_turns(encoder, disarmed, chat.messages, audit->turns_confirmed))
        return refuse_unsure(encoder->marks, err);
    if (start_unknown &&
        !find_completion(encoder, chat.messages, targets.prompt_messages, &start, err))
        return false;

    TextSpans *spans = &encoder->spans;
    if (!targets.assistant_only) {
        spans->count = 0;
        vector_push(spans, (TextSpan){0, encoder->whole.text.length});
    } else if (!mute_unweighted_replies(encoder, chat.messages, err)) {
        return false;
    }
    for (size_t i = 0; i < spans->count; i++)
        if (spans->items[i].start < start) spans->items[i].start = start;
    return true;
}

/* A token that straddles the start of a span is a target, as in transformers, unless it is a
 * header that has only swallowed the white space after it. */
static void mark_targets(ChatEncoder *encoder) {
    const TextSpan *spans = encoder->spans.items;
    size_t next = 0, count = encoder->spans.count;
    encoder->is_target.count = 0;
    for (size_t i = 0; i < encoder->tokens.count; i++) {
        Token token = encoder->tokens.items[i];
        while (next < count &&
               (spans[next].end <= token.start || spans[next].end <= spans[next].start))
            next++;
        bool inside = next < count && token.start >= spans[next].start;
        bool straddles = next < count && !inside && token.end > spans[next].start;
        if (straddles && tokenizer_is_added(encoder->renderer->tokenizer, token.id)) {
            const char *text = encoder->whole.text.data + token.start;
            straddles = token.start + leading_space(text) >= spans[next].start;
        }
        vector_push(&encoder->is_target, inside || straddles);
    }
}

static bool encode_normalized(ChatEncoder *encoder, Conversation chat, ChatTargets targets,
                              EncodedChat *out, Error *err) {
    const ChatTemplate *template = chat_template_for(encoder->format, chat.tools);
    encoder->renderer = &template->renderer;
    encoder->marks = marks_for(encoder, template, chat.options);
    encoder->tokens.count = 0;
    const Buffer *text = &encoder->whole.text;
    if (!render_restyle_calls(chat.messages, encoder->marks->call_style, err) ||
        !render_chat(encoder->renderer, chat, false, &encoder->whole, err) ||
        !choose_spans(encoder, chat, targets, &out->audit, err) ||
        !tokenizer_encode(encoder->renderer->tokenizer, buffer_text(text), text->length, false,
                          &encoder->tokens, err))
        return false;
    mark_targets(encoder);
    out->tokens = encoder->tokens.items;
    out->is_target = encoder->is_target.items;
    out->count = encoder->tokens.count;
    return true;
}

bool chat_encode(ChatEncoder *encoder, Conversation chat, ChatTargets targets, EncodedChat *out,
                 Error *err) {
    *out = (EncodedChat){0};
    if (!messages_normalize(chat.messages, err) || !check_options(chat.options, err) ||
        !tools_normalize(chat.tools, &chat.tools, err))
        return false;
    bool ok = !json_length(chat.messages) || encode_normalized(encoder, chat, targets, out, err);
    json_object_put(chat.tools);
    return ok;
}
