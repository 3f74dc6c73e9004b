/* Buffers end with a NUL and marks hold none, so comparing a mark never runs past the text. */
#include "data/chat/turns.h"

#include <ctype.h>
#include <string.h>

#include "data/chat/messages.h"

size_t leading_space(const char *text) {
    return strspn(text, " \t\r\n");
}

void turn_marks_free(TurnMarks *marks) {
    for (size_t i = 0; i < marks->openers.count; i++) {
        free(marks->openers.items[i].mark);
        free(marks->openers.items[i].prompt);
    }
    free(marks->openers.items);
    strings_free(&marks->ends);
    *marks = (TurnMarks){0};
}

static bool starts_with(const char *text, const char *mark) {
    return *text == *mark && strncmp(text, mark, strlen(mark)) == 0;
}

static const Opener *opener_at(const TurnMarks *marks, const char *text) {
    for (size_t i = 0; i < marks->openers.count; i++)
        if (starts_with(text, marks->openers.items[i].mark)) return &marks->openers.items[i];
    return NULL;
}

static const char *end_at(const TurnMarks *marks, const char *text) {
    for (size_t i = 0; i < marks->ends.count; i++)
        if (starts_with(text, marks->ends.items[i])) return marks->ends.items[i];
    return NULL;
}

/* Changes one byte, so that the text stays UTF-8 and escapes to the same length. A letter is
 * preferred because a template may look for the punctuation. */
static void spoil(char *mark, size_t length) {
    size_t at = 0;
    while (at < length - 1 && !isalpha((unsigned char)mark[at])) at++;
    if (mark[at] & 0x80)
        mark[at] ^= 1;
    else
        mark[at] = mark[at] == 'x' ? 'y' : 'x';
}

/* A spoiled copy, or NULL if the text holds no mark. */
static char *disarm_text(const TurnMarks *marks, const char *text, size_t length) {
    char *copy = NULL;
    for (size_t at = 0; at < length; at++) {
        const char *end = end_at(marks, text + at);
        const Opener *opener = opener_at(marks, text + at);
        if (!end && !opener) continue;
        if (!copy) copy = memcpy(xmalloc(length + 1), text, length + 1);
        spoil(copy + at, strlen(end ? end : opener->mark));
    }
    return copy;
}

static bool disarm_value(const TurnMarks *marks, Json *value);

static bool disarm_object(const TurnMarks *marks, Json *object) {
    bool found = false;
    Strings armed_keys = {0};
    json_object_object_foreach(object, key, member) {
        found |= disarm_value(marks, member);
        char *spoiled = disarm_text(marks, key, strlen(key));
        if (spoiled) vector_push(&armed_keys, xstrdup(key));
        free(spoiled);
    }
    for (size_t i = 0; i < armed_keys.count; i++) {
        const char *armed = armed_keys.items[i];
        char *spoiled = disarm_text(marks, armed, strlen(armed));
        json_set(object, spoiled, json_object_get(json_get(object, armed)));
        json_object_object_del(object, armed);
        free(spoiled);
        found = true;
    }
    strings_free(&armed_keys);
    return found;
}

static bool disarm_value(const TurnMarks *marks, Json *value) {
    if (json_is_object(value)) return disarm_object(marks, value);
    bool found = false;
    for (size_t i = 0; i < json_length(value); i++)
        found |= disarm_value(marks, json_object_array_get_idx(value, i));
    if (json_is_string(value)) {
        size_t length = json_string_bytes(value);
        char *spoiled = disarm_text(marks, json_object_get_string(value), length);
        found = spoiled && json_object_set_string_len(value, spoiled, (int)length);
        free(spoiled);
    }
    return found;
}

bool turns_disarm(const TurnMarks *marks, Conversation chat) {
    bool found = disarm_value(marks, chat.tools);
    found |= disarm_value(marks, json_get(chat.options, "documents"));
    for (size_t i = 0; i < json_length(chat.messages); i++) {
        json_object_object_foreach(json_object_array_get_idx(chat.messages, i), key, value) {
            if (strcmp(key, "role") != 0) found |= disarm_value(marks, value);
        }
    }
    return found;
}

/* A generation prompt may begin the reply, say with <think>. That is given to the model, so it is
 * no target; a turn written without it begins after the mark and its white space. */
static size_t opening_length(const Opener *opener, const char *text) {
    if (starts_with(text, opener->prompt)) return strlen(opener->prompt);
    size_t length = strlen(opener->mark), limit = length + leading_space(opener->prompt + length);
    while (length < limit && text[length] == opener->prompt[length]) length++;
    return length;
}

static bool scan_turns(const TurnMarks *marks, const Buffer *text, TextSpans *out) {
    const Opener *open = NULL;
    size_t start = 0;
    for (size_t at = 0; at < text->length; at++) {
        const Opener *opener = opener_at(marks, text->data + at);
        const char *end = open && at >= start ? end_at(marks, text->data + at) : NULL;
        if (end) {
            vector_push(out, (TextSpan){start, at + strlen(end)});
            open = NULL;
        }
        if (!opener || at < start) continue;
        if (open && open->is_header) return false;
        open = opener;
        start = at + opening_length(opener, text->data + at);
    }
    return true;
}

static size_t count_assistant_runs(const Json *messages) {
    size_t runs = 0;
    bool in_run = false;
    for (size_t i = 0; i < json_length(messages); i++) {
        bool assistant = message_is_assistant(json_object_array_get_idx(messages, i));
        runs += assistant && !in_run;
        in_run = assistant;
    }
    return runs;
}

/* An unanswered last message, and an EOS that closes every chat, look like an empty reply. */
static bool ends_with_false_turn(const TurnMarks *marks, const Buffer *text, const Json *messages,
                                 const TextSpans *turns) {
    if (!turns->count) return false;
    const Json *last = json_object_array_get_idx(messages, json_length(messages) - 1);
    const char *reply = text->data + turns->items[turns->count - 1].start;
    return !message_is_assistant(last) && end_at(marks, reply + leading_space(reply));
}

bool turns_find(const TurnMarks *marks, const Buffer *text, const Json *messages, TextSpans *out) {
    out->count = 0;
    if (!scan_turns(marks, text, out)) return false;
    size_t replies = messages_count_assistant(messages, json_length(messages));
    if (out->count == replies + 1 && ends_with_false_turn(marks, text, messages, out)) out->count--;
    /* Some templates join consecutive messages of one role. */
    return out->count == replies || out->count == count_assistant_runs(messages);
}

void turns_from_blocks(const TurnMarks *marks, bool confirmed, const JinjaOutput *render,
                       TextSpans *out) {
    const char *text = buffer_text(&render->text);
    const TextSpans *blocks = &render->generated;
    out->count = 0;
    for (size_t i = 0; i < blocks->count; i++) {
        TextSpan block = blocks->items[i];
        size_t limit = i + 1 < blocks->count ? blocks->items[i + 1].start : render->text.length;
        size_t at = block.start;
        const char *end = NULL;
        while (at < limit && !(end = end_at(marks, text + at))) at++;
        bool omitted = end && at >= block.end;
        bool adjacent = omitted && at <= block.end + leading_space(text + block.end);
        vector_push(out, (TextSpan){block.start, adjacent ? at + strlen(end) : block.end});
        if (omitted && !adjacent && confirmed) vector_push(out, (TextSpan){at, at + strlen(end)});
    }
}
