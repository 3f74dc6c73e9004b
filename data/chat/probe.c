/* A made-up chat is a script with a letter per message: u for the user, a for a reply, r for a
 * reply with reasoning, c for a tool call and t for its result. Each piece of text in it is a
 * sentinel, so whatever else is in the render is the template's own. */
#include "data/chat/probe.h"

#include <string.h>

#include "data/chat/strict_json.h"

/* With one more character it is nine letters and digits, which Mistral demands of a call's id. */
#define SENTINEL "Zq7probe"
enum { SENTINEL_BYTES = 9 };

static const char tools_json[] =
    "[{\"type\": \"function\", \"function\": {\"name\": \"" SENTINEL "S\", \"description\": \"d\","
    "\"parameters\": {\"type\": \"object\", \"required\": [\"key\"], \"properties\":"
    "{\"key\": {\"type\": \"string\", \"description\": \"d\"}}}}}]";

typedef struct {
    const Renderer *renderer;
    Json *options;
    bool needs_tools;
    TurnMarks marks;
} Probe;

static Json *parse_constant(const char *text) {
    Error err;
    Json *value;
    if (!strict_json_parse(text, strlen(text), &value, &err)) fatal("%s", err.message);
    return value;
}

static Json *make_message(char letter, size_t index) {
    Buffer text = {0};
    const char *role = letter == 'u' ? "user" : letter == 't' ? "tool" : "assistant";
    buffer_printf(&text, "{\"role\": \"%s\", \"content\": ", role);
    if (letter == 'c')
        buffer_printf(&text,
                      "\"\", \"tool_calls\": [{\"id\": \"" SENTINEL "I\", \"type\": \"function\", "
                      "\"function\": {\"name\": \"" SENTINEL "%zu\", \"arguments\": "
                      "{\"key\": \"" SENTINEL "V\"}}}]",
                      index);
    else
        buffer_printf(&text, "\"" SENTINEL "%zu\"", index);
    if (letter == 'r') buffer_printf(&text, ", \"reasoning_content\": \"" SENTINEL "%zu\"", index);
    if (letter == 't')
        buffer_puts(&text, ", \"tool_call_id\": \"" SENTINEL "I\", \"name\": \"" SENTINEL "S\"");
    buffer_putc(&text, '}');
    Json *message = parse_constant(text.data);
    buffer_free(&text);
    return message;
}

/* The render of the script's first `count` messages; empty if the template rejects them. */
static char *render_script(const Probe *probe, const char *script, size_t count, bool prompt) {
    Conversation chat = {.messages = json_object_new_array(), .options = probe->options};
    if (probe->needs_tools || strchr(script, 'c')) chat.tools = parse_constant(tools_json);
    for (size_t i = 0; i < count; i++)
        json_object_array_add(chat.messages, make_message(script[i], i));
    JinjaOutput out = {0};
    Error ignored;
    bool ok = render_restyle_calls(chat.messages, probe->marks.call_style, &ignored) &&
              render_chat(probe->renderer, chat, prompt, &out, &ignored);
    char *text = xstrdup(ok ? buffer_text(&out.text) : "");
    jinja_output_free(&out);
    json_object_put(chat.messages);
    json_object_put(chat.tools);
    return text;
}

static char *find_message(char *text, size_t index) {
    char sentinel[] = SENTINEL "0";
    sentinel[SENTINEL_BYTES - 1] = (char)('0' + index);
    return strstr(text, sentinel);
}

/* What follows the last sentinel; empty if there is none. */
static const char *tail_of(const char *text) {
    const char *tail = text + strlen(text);
    for (const char *at = text; (at = strstr(at, SENTINEL)); at++)
        tail = at + strnlen(at, SENTINEL_BYTES);
    return tail;
}

static Tokens tokenize(const Probe *probe, const char *text) {
    Tokens tokens = {0};
    Error ignored;
    if (!tokenizer_encode(probe->renderer->tokenizer, text, strlen(text), false, &tokens, &ignored))
        tokens.count = 0;
    return tokens;
}

/* The bytes that two texts start with, in whole tokens: <|user|> and <|end|> share nothing. */
static size_t shared_start(const Probe *probe, const char *a, const char *b) {
    Tokens of_a = tokenize(probe, a), of_b = tokenize(probe, b);
    size_t same = 0;
    while (same < of_a.count && same < of_b.count && of_a.items[same].id == of_b.items[same].id)
        same++;
    size_t bytes = same < of_a.count ? of_a.items[same].start : strlen(a);
    free(of_a.items);
    free(of_b.items);
    return bytes;
}

static size_t trimmed_length(const char *text, size_t length) {
    while (length && leading_space(text + length - 1)) length--;
    return length;
}

/* The mark is the first `length` bytes of `prompt`. Of two that start alike, the shorter stays. */
static void add_opener(Probe *probe, const char *prompt, size_t length, bool is_header) {
    size_t start = leading_space(prompt), end = trimmed_length(prompt, length);
    if (end <= start) return;
    Opener fresh = {xstrndup(prompt + start, end - start), xstrdup(prompt + start), is_header};
    for (size_t i = 0; i < probe->marks.openers.count; i++) {
        Opener *known = &probe->marks.openers.items[i];
        size_t known_length = strlen(known->mark), fresh_length = end - start;
        bool shorter = fresh_length < known_length;
        if (strncmp(known->mark, fresh.mark, shorter ? fresh_length : known_length) != 0) continue;
        Opener loser = shorter ? *known : fresh;
        if (shorter) *known = fresh;
        free(loser.mark);
        free(loser.prompt);
        return;
    }
    vector_push(&probe->marks.openers, fresh);
}

/* Compares three things that may follow the message before `reply`: the end of the chat, a
 * generation prompt, and the lead-in to that reply. */
static void learn_opener(Probe *probe, const char *script, size_t reply) {
    char *closed_chat = render_script(probe, script, reply, false);
    char *prompted_chat = render_script(probe, script, reply, true);
    char *whole_chat = render_script(probe, script, strlen(script), false);
    char *reply_start = find_message(whole_chat, reply);
    if (reply_start && *prompted_chat) {
        *reply_start = '\0';
        const char *closed = tail_of(closed_chat), *prompt = tail_of(prompted_chat);
        const char *lead_in = tail_of(whole_chat);
        size_t closing = shared_start(probe, prompt, closed);
        size_t shared = shared_start(probe, prompt, lead_in);
        bool ignores_prompt = strcmp(closed, prompt) == 0 &&
                              trimmed_length(lead_in, strlen(lead_in)) > strlen(prompt);
        /* The lead-in to reasoning or to a call holds part of the reply, so only a header can be
         * told from it. */
        if (trimmed_length(prompt, shared) > closing)
            add_opener(probe, prompt + closing, shared - closing, true);
        else if (script[reply] == 'a' && ignores_prompt)
            add_opener(probe, lead_in, strlen(lead_in), false);
        else if (script[reply] == 'a')
            add_opener(probe, prompt, shared, false);
    }
    free(closed_chat);
    free(prompted_chat);
    free(whole_chat);
}

/* How well a token suits as a turn end: not at all (0), added (1), special (2), the EOS (3). */
static int end_rank(const Tokenizer *tokenizer, int32_t id) {
    const char *text = tokenizer_token(tokenizer, id),
               *eos = tokenizer_role(tokenizer, "eos_token");
    if (!tokenizer_is_added(tokenizer, id) || !text[leading_space(text)]) return 0;
    if (eos && strcmp(text, eos) == 0) return 3;
    return tokenizer_is_special(tokenizer, id) ? 2 : 1;
}

/* Takes the best token that starts in the first `length` bytes of `text`: of equals, the first,
 * or the last if the text still holds part of a call. */
static bool add_end(Probe *probe, const char *text, size_t length, bool prefer_last) {
    const Tokenizer *tokenizer = probe->renderer->tokenizer;
    Tokens tokens = tokenize(probe, text);
    const char *best = NULL;
    int best_rank = 0;
    for (size_t i = 0; i < tokens.count && tokens.items[i].start < length; i++) {
        int rank = end_rank(tokenizer, tokens.items[i].id);
        if (rank == 0 || rank + prefer_last <= best_rank) continue;
        best = tokenizer_token(tokenizer, tokens.items[i].id);
        best_rank = rank;
    }
    free(tokens.items);
    if (best && !strings_contain(&probe->marks.ends, best))
        vector_push(&probe->marks.ends, xstrdup(best));
    return best != NULL;
}

/* A turn ends with what follows a reply both in mid-chat and at the end. That leaves out the next
 * header, and an EOS that closes only the chat. */
static void learn_reply_ends(Probe *probe) {
    char *long_chat = render_script(probe, "uaua", 4, false);
    char *short_chat = render_script(probe, "ua", 2, false);
    const char *last = tail_of(short_chat), *first_reply = find_message(long_chat, 1);
    const char *middle = first_reply ? first_reply + SENTINEL_BYTES : "";
    if (!add_end(probe, last, shared_start(probe, last, middle), false)) {
        add_end(probe, last, strlen(last), false);
        add_end(probe, middle, leading_space(middle) + 1, false);
    }
    free(long_chat);
    free(short_chat);
}

/* What follows a known turn end in `text`, or NULL. */
static const char *after_known_end(const Probe *probe, const char *text) {
    for (size_t i = 0; i < probe->marks.ends.count; i++) {
        const char *end = probe->marks.ends.items[i], *at = strstr(text, end);
        if (at) return at + strlen(end);
    }
    return NULL;
}

/* A call may end with a token of its own. What closes every chat is taken off first. */
static void learn_call_end(Probe *probe, char *call_chat) {
    char *reply_chat = render_script(probe, "ua", 2, false);
    const char *closing = after_known_end(probe, tail_of(reply_chat)), *tail = tail_of(call_chat);
    if (closing && strlen(closing) <= strlen(tail)) {
        char *suffix = call_chat + strlen(call_chat) - strlen(closing);
        if (strcmp(suffix, closing) == 0) *suffix = '\0';
    }
    if (!after_known_end(probe, tail)) add_end(probe, tail, strlen(tail), true);
    free(reply_chat);
}

/* Finds the form in which the template writes a call, if there is one. */
static bool learn_calls(Probe *probe) {
    static const CallStyle styles[] = {{false, false}, {true, false}, {false, true}, {true, true}};
    for (size_t i = 0; i < COUNT_OF(styles); i++) {
        probe->marks.call_style = styles[i];
        char *chat = render_script(probe, "uc", 2, false);
        bool written = find_message(chat, 1) != NULL;
        if (written) learn_call_end(probe, chat);
        free(chat);
        if (written) return true;
    }
    probe->marks.call_style = styles[0];
    return false;
}

TurnMarks probe_marks(const Renderer *renderer, Json *options, bool needs_tools) {
    Probe probe = {.renderer = renderer, .options = options, .needs_tools = needs_tools};
    learn_reply_ends(&probe);
    learn_opener(&probe, "uaua", 1);
    learn_opener(&probe, "ua", 1);
    learn_opener(&probe, "ur", 1);
    if (learn_calls(&probe)) learn_opener(&probe, "uc", 1);
    learn_opener(&probe, "uctaua", 3);
    return probe.marks;
}
