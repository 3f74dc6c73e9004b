/* The row kinds, their precedence and their masks follow TRL's SFTTrainer. */
#include "data/dataset/rows.h"

#include <string.h>

#include "data/chat/strict_json.h"

struct RowEncoder {
    const DatasetSpec *spec;
    ChatEncoder *chat; /* NULL without a template */
    Buffer text;
    Tokens tokens, prompt_tokens;
};

RowEncoder *row_encoder_create(const DatasetSpec *spec) {
    RowEncoder *encoder = NEW(RowEncoder);
    encoder->spec = spec;
    if (spec->chat) encoder->chat = chat_encoder_create(spec->chat);
    return encoder;
}

void row_encoder_free(RowEncoder *encoder) {
    chat_encoder_free(encoder->chat);
    buffer_free(&encoder->text);
    free(encoder->tokens.items);
    free(encoder->prompt_tokens.items);
    free(encoder);
}

void encoded_row_free(EncodedRow *row) {
    free(row->ids.items);
    free(row->labels.items);
    *row = (EncodedRow){0};
}

static void push_token(EncodedRow *out, int32_t id, int32_t label) {
    vector_push(&out->ids, id);
    vector_push(&out->labels, label);
}

/* Rows that are already tokenized. */

/* An optional list of integers below `limit`, one for each token. Only labels may be ignored. */
static bool check_column(const Json *row, const char *key, int64_t limit, Error *err) {
    Json *column = json_get(row, key);
    size_t count = json_length(json_get(row, "input_ids"));
    bool is_labels = strcmp(key, "labels") == 0;
    if (!column) return true;
    if (!json_is_list(column))
        return refuse(err, "\"%s\" is %s: write a list of integers", key, json_kind(column));
    if (json_length(column) != count)
        return refuse(err, "\"%s\" has %zu entries and \"input_ids\" has %zu: give one per token",
                      key, json_length(column), count);
    for (size_t i = 0; i < count; i++) {
        Json *entry = json_object_array_get_idx(column, i);
        if (!json_object_is_type(entry, json_type_int))
            return refuse(err, "%s[%zu] is %.40s: write an integer", key, i, json_compact(entry));
        int64_t value = json_object_get_int64(entry);
        if ((value >= 0 && value < limit) || (is_labels && value == LABEL_IGNORED)) continue;
        if (strstr(key, "mask"))
            return refuse(err, "%s[%zu] is %lld: write 0 or 1", key, i, (long long)value);
        return refuse(err,
                      "%s[%zu] is %lld, and the model's vocabulary has ids 0 to %lld: tokenize "
                      "with this model's tokenizer%s",
                      key, i, (long long)value, (long long)limit - 1,
                      is_labels ? ", and ignore a token with -100" : "");
    }
    return true;
}

static int32_t entry_or(const Json *column, size_t index, int32_t fallback) {
    return column ? json_object_get_int(json_object_array_get_idx(column, index)) : fallback;
}

static bool encode_tokenized(const DatasetSpec *spec, const Json *row, EncodedRow *out,
                             Error *err) {
    if (!check_column(row, "input_ids", spec->vocab_size, err) ||
        !check_column(row, "labels", spec->vocab_size, err) ||
        !check_column(row, "attention_mask", 2, err) ||
        !check_column(row, "assistant_masks", 2, err) ||
        !check_column(row, "completion_mask", 2, err))
        return false;
    const Json *ids = json_get(row, "input_ids"), *labels = json_get(row, "labels");
    const Json *attended = json_get(row, "attention_mask");
    const Json *assistant = json_get(row, "assistant_masks");
    const Json *completion = spec->completion_only_loss ? json_get(row, "completion_mask") : NULL;
    if (!labels && json_get(row, "label"))
        return refuse(err, "\"label\" is for classifiers: a language model takes \"labels\", one "
                           "per token, or none");
    for (size_t i = 0; i < json_length(ids); i++) {
        if (!entry_or(attended, i, 1)) continue; /* Padding is told by position, never by id. */
        int32_t id = entry_or(ids, i, 0);
        bool is_target = entry_or(assistant, i, 1) && entry_or(completion, i, 1);
        push_token(out, id, entry_or(labels, i, is_target ? id : LABEL_IGNORED));
    }
    return true;
}

/* Plain text. */

/* Adds the tokenizer's own BOS and EOS, but not where the text already has one. */
static bool tokenize_text(RowEncoder *encoder, Tokens *out, Error *err) {
    out->count = 0;
    if (!tokenizer_encode(encoder->spec->tokenizer, buffer_text(&encoder->text),
                          encoder->text.length, true, out, err))
        return false;
    if (out->count < 2) return true;
    const Token *last = &out->items[out->count - 1];
    if (last->start == last->end && last->id == last[-1].id) out->count--;
    Token *first = out->items;
    if (out->count >= 2 && first->start == first->end && first->id == first[1].id &&
        tokenizer_is_added(encoder->spec->tokenizer, first->id))
        memmove(first, first + 1, --out->count * sizeof *first);
    return true;
}

static void append_string(Buffer *text, Json *string) {
    if (string) buffer_append(text, json_object_get_string(string), json_string_bytes(string));
}

/* `prompt` may be NULL. The completion starts where the tokens of the prompt alone and those of the
 * whole text part ways. */
static bool encode_text(RowEncoder *encoder, Json *prompt, Json *completion, EncodedRow *out,
                        Error *err) {
    Buffer *text = &encoder->text;
    Tokens *masked = &encoder->prompt_tokens, *tokens = &encoder->tokens;
    buffer_truncate(text, 0);
    append_string(text, prompt);
    masked->count = 0;
    if (prompt && encoder->spec->completion_only_loss && !tokenize_text(encoder, masked, err))
        return false;

    append_string(text, completion);
    const char *eos = tokenizer_role(encoder->spec->tokenizer, "eos_token");
    if (eos && (json_string_bytes(completion) < strlen(eos) ||
                memcmp(buffer_text(text) + text->length - strlen(eos), eos, strlen(eos)) != 0))
        buffer_puts(text, eos);
    if (!tokenize_text(encoder, tokens, err)) return false;

    bool in_prompt = true;
    for (size_t i = 0; i < tokens->count; i++) {
        int32_t id = tokens->items[i].id;
        in_prompt = in_prompt && i < masked->count && masked->items[i].id == id;
        push_token(out, id, in_prompt ? LABEL_IGNORED : id);
    }
    return true;
}

/* Chats. */

static bool encode_chat(RowEncoder *encoder, const Json *row, Json *messages,
                        size_t prompt_messages, EncodedRow *out, Error *err) {
    if (!encoder->chat)
        return refuse(err, "this row is a chat, and the model has no chat template: set "
                           "chat_template to llama3, chatml or a Jinja file");
    if (json_get(row, "functions"))
        return refuse(err, "\"functions\" is not read: list the schemas under \"tools\"");
    Conversation chat = {messages, json_get(row, "tools"), json_get(row, "chat_template_kwargs")};
    ChatTargets targets = {encoder->spec->assistant_only_loss, prompt_messages};
    EncodedChat encoded;
    if (!chat_encode(encoder->chat, chat, targets, &encoded, err)) return false;
    for (size_t i = 0; i < encoded.count; i++) {
        int32_t id = encoded.tokens[i].id;
        push_token(out, id, encoded.is_target[i] ? id : LABEL_IGNORED);
    }
    out->is_chat = true;
    out->audit = encoded.audit;
    return true;
}

static bool encode_pair(RowEncoder *encoder, const Json *row, EncodedRow *out, Error *err) {
    Json *prompt = json_get(row, "prompt"), *completion = json_get(row, "completion");
    if (json_is_string(prompt) && json_is_string(completion))
        return encode_text(encoder, prompt, completion, out, err);
    if (!json_is_list(prompt) || !json_is_list(completion))
        return refuse(err,
                      "\"prompt\" is %s and \"completion\" is %s: make both strings, or both "
                      "lists of messages",
                      json_kind(prompt), json_kind(completion));
    size_t masked = encoder->spec->completion_only_loss ? json_length(prompt) : 0;
    for (size_t i = 0; i < json_length(completion); i++)
        json_object_array_add(prompt, json_object_get(json_object_array_get_idx(completion, i)));
    return encode_chat(encoder, row, prompt, masked, out, err);
}

static bool refuse_shape(Json *row, Error *err) {
    Buffer keys = {0};
    json_object_object_foreach(row, key, value) {
        if (keys.length > 400) break;
        buffer_printf(&keys, "%s\"%.40s\"%s", keys.length ? ", " : "", key, value ? "" : " (null)");
    }
    error_set(err, EXIT_BAD_INPUT,
              "a row needs \"messages\", \"prompt\" with \"completion\", \"text\" or "
              "\"input_ids\", and this one has %s: rename or convert its keys",
              keys.length ? keys.data : "no keys");
    buffer_free(&keys);
    return false;
}

static bool check_vocabulary(const DatasetSpec *spec, const TokenIds *ids, Error *err) {
    for (size_t i = 0; i < ids->count; i++)
        if (ids->items[i] >= spec->vocab_size)
            return refuse(err,
                          "the token \"%s\" has id %d, and the model's vocabulary has ids 0 to %d: "
                          "remove it, or use the tokenizer that belongs to the model",
                          tokenizer_token(spec->tokenizer, ids->items[i]), ids->items[i],
                          spec->vocab_size - 1);
    return true;
}

static bool encode_untokenized(RowEncoder *encoder, Json *row, EncodedRow *out, Error *err) {
    Json *messages = json_get(row, "messages"), *text = json_get(row, "text");
    bool is_pair = json_get(row, "prompt") && json_get(row, "completion");
    if (!is_pair && !messages && !text) return refuse_shape(row, err);
    if (!encoder->spec->tokenizer)
        return refuse(err, "this row is text, and the model has no tokenizer: put tokenizer.json "
                           "in its folder, or give rows of \"input_ids\"");
    if (is_pair) return encode_pair(encoder, row, out, err);
    if (messages) return encode_chat(encoder, row, messages, 0, out, err);
    if (!json_is_string(text))
        return refuse(err, "\"text\" is %s: write a string", json_kind(text));
    return encode_text(encoder, NULL, text, out, err);
}

bool row_encode(RowEncoder *encoder, Json *row, EncodedRow *out, Error *err) {
    if (json_get(row, "input_ids")) return encode_tokenized(encoder->spec, row, out, err);
    return encode_untokenized(encoder, row, out, err) &&
           check_vocabulary(encoder->spec, &out->ids, err);
}
