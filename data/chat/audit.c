/* Blank text gets no tag, since templates branch on it and there is nothing to lose. */
#include "data/chat/audit.h"

#include <string.h>

#include "data/chat/messages.h"

#define TAG "Zq7part"

typedef enum { PART_CONTEXT, PART_SCHEMA, PART_REPLY, PART_REASONING, PART_CALL } PartKind;

typedef struct {
    PartKind kind;
    size_t message;
    bool inside, outside; /* where its tag was seen, relative to the turns */
} Part;

typedef VECTOR(Part) Parts;

static bool is_blank(const char *text, size_t length) {
    return leading_space(text) >= length;
}

static void append_tag(Parts *parts, PartKind kind, size_t message, Buffer *text) {
    buffer_printf(text, TAG "%zuq", parts->count);
    vector_push(parts, (Part){.kind = kind, .message = message});
}

static void tag_member(Parts *parts, PartKind kind, size_t message, Json *object, const char *key) {
    Buffer tag = {0};
    append_tag(parts, kind, message, &tag);
    json_set_string(object, key, tag.data);
    buffer_free(&tag);
}

/* Keeps a think block in the content, because templates split the reply there. */
static void tag_reply(Parts *parts, size_t index, Json *message) {
    static const char open[] = "<think>", close[] = "</think>";
    const char *reply = json_get_string(message, "content", NULL);
    if (!reply) return;
    Buffer tagged = {0};
    const char *thought_end = strstr(reply, close);
    if (thought_end) {
        const char *thought = reply + leading_space(reply);
        if (strncmp(thought, open, strlen(open)) == 0) thought += strlen(open);
        buffer_append(&tagged, reply, (size_t)(thought - reply));
        if (!is_blank(thought, (size_t)(thought_end - thought)))
            append_tag(parts, PART_REASONING, index, &tagged);
        buffer_puts(&tagged, close);
        reply = thought_end + strlen(close);
    }
    if (is_blank(reply, strlen(reply)))
        buffer_puts(&tagged, reply);
    else
        append_tag(parts, PART_REPLY, index, &tagged);
    json_set_string(message, "content", buffer_text(&tagged));
    buffer_free(&tagged);
}

static void tag_assistant(Parts *parts, size_t index, Json *message) {
    const char *reasoning = json_get_string(message, "reasoning_content", "");
    if (!is_blank(reasoning, strlen(reasoning))) {
        tag_member(parts, PART_REASONING, index, message, "reasoning_content");
        Json *tag = json_get(message, "reasoning_content");
        json_set(message, "thinking", json_copy(tag));
        if (json_get(message, "reasoning")) json_set(message, "reasoning", json_copy(tag));
    }
    tag_reply(parts, index, message);
    Json *calls = json_get(message, "tool_calls");
    for (size_t i = 0; i < json_length(calls); i++)
        tag_member(parts, PART_CALL, index, function_of(json_object_array_get_idx(calls, i)),
                   "name");
}

static void tag_context(Parts *parts, size_t index, Json *message) {
    Json *content = json_get(message, "content");
    if (json_is_string(content)) {
        if (!is_blank(json_object_get_string(content), json_string_bytes(content)))
            tag_member(parts, PART_CONTEXT, index, message, "content");
    } else if (json_is_object(content)) {
        tag_member(parts, PART_CONTEXT, index, content, "tag");
    } else if (json_is_list(content)) {
        Json *item = json_object_new_object();
        tag_member(parts, PART_CONTEXT, index, item, "tag");
        json_object_array_add(content, item);
    }
}

static Parts tag_chat(Conversation chat) {
    Parts parts = {0};
    for (size_t i = 0; i < json_length(chat.messages); i++) {
        Json *message = json_object_array_get_idx(chat.messages, i);
        if (message_is_assistant(message))
            tag_assistant(&parts, i, message);
        else
            tag_context(&parts, i, message);
    }
    Json *schema = chat.tools ? function_of(json_object_array_get_idx(chat.tools, 0)) : NULL;
    if (json_is_object(schema)) tag_member(&parts, PART_SCHEMA, 0, schema, "name");
    return parts;
}

static void locate_tags(Parts *parts, const Buffer *text, const TextSpans *turns) {
    const char *start = buffer_text(text), *end = start + text->length;
    size_t turn = 0;
    for (const char *at = start; (at = memmem(at, (size_t)(end - at), TAG, strlen(TAG))); at++) {
        size_t offset = (size_t)(at - start), number = strtoul(at + strlen(TAG), NULL, 10);
        if (number >= parts->count) continue;
        while (turn < turns->count && turns->items[turn].end <= offset) turn++;
        if (turn < turns->count && turns->items[turn].start <= offset)
            parts->items[number].inside = true;
        else
            parts->items[number].outside = true;
    }
}

static bool judge_part(Part part, Audit *audit, Error *err) {
    bool is_target = part.kind != PART_CONTEXT && part.kind != PART_SCHEMA;
    if (part.inside || part.outside) {
        /* A target may also be seen outside: a result can repeat the name of its call. */
        if (part.inside != is_target) audit->turns_confirmed = false;
        return true;
    }
    audit->reasoning_dropped += part.kind == PART_REASONING;
    audit->contents_dropped += part.kind == PART_CONTEXT || part.kind == PART_REPLY;
    audit->tools_dropped |= part.kind == PART_SCHEMA;
    return part.kind != PART_CALL ||
           refuse(err,
                  "message %zu: the chat template leaves out a tool call, so it cannot be learned: "
                  "set chat_template to chatml, llama3 or a Jinja file that writes tool calls",
                  part.message + 1);
}

bool audit_chat(const Renderer *renderer, const TurnMarks *marks, Conversation chat, Audit *out,
                Error *err) {
    Parts parts = tag_chat(chat);
    JinjaOutput render = {0};
    TextSpans turns = {0};
    Error ignored;
    bool ok = true;
    *out = (Audit){0};
    /* A template that rejects the tags leaves the turns unconfirmed. */
    if (render_chat(renderer, chat, false, &render, &ignored)) {
        out->turns_confirmed = turns_find(marks, &render.text, chat.messages, &turns);
        locate_tags(&parts, &render.text, &turns);
        for (size_t i = 0; ok && i < parts.count; i++) ok = judge_part(parts.items[i], out, err);
    }
    jinja_output_free(&render);
    free(turns.items);
    free(parts.items);
    return ok;
}
