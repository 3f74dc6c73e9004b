/* A refusal names the message by its position, from 1; the caller adds the file and the line. */
#include "data/chat/messages.h"

#include <string.h>

#include "base/buffer.h"

bool message_is_assistant(const Json *message) {
    return strcmp(json_get_string(message, "role", ""), "assistant") == 0;
}

size_t messages_count_assistant(const Json *messages, size_t among_first) {
    size_t count = 0;
    for (size_t i = 0; i < among_first; i++)
        count += message_is_assistant(json_object_array_get_idx(messages, i));
    return count;
}

Json *function_of(Json *entry) {
    Json *function = json_get(entry, "function");
    return function ? function : entry;
}

static bool check_role(const Json *message, Error *err) {
    static const char *const roles[] = {"user", "assistant", "system",
                                        "tool", "developer", "ipython"};
    const char *role = json_get_string(message, "role", NULL);
    if (!role && json_get(message, "from"))
        return refuse(err, "it has \"from\" and no \"role\": rename \"from\" to \"role\" (user or "
                           "assistant) and \"value\" to \"content\"");
    if (!role) return refuse(err, "it needs a \"role\": system, user, assistant or tool");
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (strcmp(role, roles[i]) == 0) return true;
    return refuse(err, "unknown role \"%.60s\": use system, user, assistant or tool", role);
}

/* Exported tables give every message every key, with null where it has no value. */
static void remove_empty_keys(Json *message) {
    json_object_object_foreach(message, key, value) {
        bool no_calls =
            strcmp(key, "tool_calls") == 0 && json_is_list(value) && !json_length(value);
        if (no_calls || (!value && strcmp(key, "content") != 0))
            json_object_object_del(message, key);
    }
}

static bool join_text_parts(Json *message, const Json *parts, Error *err) {
    Buffer joined = {0};
    for (size_t i = 0; i < json_length(parts); i++) {
        Json *part = json_object_array_get_idx(parts, i);
        Json *text = json_is_string(part) ? part : json_get(part, "text");
        if (!json_is_string(text)) {
            buffer_free(&joined);
            return refuse(err,
                          "part %zu of its content (type \"%.40s\") is not text: only parts like "
                          "{\"type\": \"text\", \"text\": \"...\"} can be trained on",
                          i + 1, json_get_string(part, "type", "none"));
        }
        buffer_append(&joined, json_object_get_string(text), json_string_bytes(text));
    }
    json_set(message, "content", json_string_of(joined.data, joined.length));
    buffer_free(&joined);
    return true;
}

/* A tool may answer with any JSON value, which the template then writes in its own way. */
static bool is_structured_result(const Json *message, const Json *content) {
    const char *role = json_get_string(message, "role", "");
    if (!content || (strcmp(role, "tool") != 0 && strcmp(role, "ipython") != 0)) return false;
    const Json *first = json_length(content) ? json_object_array_get_idx(content, 0) : NULL;
    return strcmp(json_get_string(first, "type", ""), "text") != 0;
}

static bool normalize_content(Json *message, Error *err) {
    Json *content = NULL;
    bool present = json_object_object_get_ex(message, "content", &content);
    if (json_is_string(content) || is_structured_result(message, content)) return true;
    if (json_is_list(content)) return join_text_parts(message, content, err);
    bool says_something = json_get(message, "tool_calls") || json_get(message, "reasoning_content");
    if (!present && !says_something) return refuse(err, "it has no \"content\": add its text");
    if (content || !message_is_assistant(message))
        return refuse(err, "its \"content\" is %s: write it as a string", json_kind(content));
    json_set_string(message, "content", "");
    return true;
}

static bool normalize_call(Json *call, Error *err) {
    Json *function = function_of(call), *arguments = json_get(function, "arguments");
    if (!*json_get_string(function, "name", ""))
        return refuse(err, "it names no function: write {\"type\": \"function\", \"function\": "
                           "{\"name\": \"...\", \"arguments\": {...}}}");
    if (!arguments && json_get(function, "parameters"))
        return refuse(err, "it has \"parameters\": rename that to \"arguments\"");
    if (!arguments || (json_is_string(arguments) && !json_string_bytes(arguments))) {
        json_set(function, "arguments", json_object_new_object());
        return true;
    }
    if (json_is_string(arguments)) {
        const char *text = json_object_get_string(arguments);
        if (!strict_json_parse(text, json_string_bytes(arguments), &arguments, err))
            return error_at(err, "in the string \"arguments\"");
        json_set(function, "arguments", arguments);
    }
    return json_is_object(arguments) ||
           refuse(err,
                  "its \"arguments\" hold %s: write an object, or one encoded once as a string",
                  json_kind(arguments));
}

static bool normalize_calls(Json *message, Error *err) {
    Json *calls = json_get(message, "tool_calls");
    if (json_get(message, "function_call"))
        return refuse(err, "\"function_call\" is not read: move it into the list \"tool_calls\"");
    if (!calls) return true;
    if (!message_is_assistant(message))
        return refuse(err, "only an assistant's message may have \"tool_calls\"");
    if (!json_is_list(calls))
        return refuse(err, "its \"tool_calls\" are %s: write a list", json_kind(calls));
    for (size_t i = 0; i < json_length(calls); i++)
        if (!normalize_call(json_object_array_get_idx(calls, i), err))
            return error_at(err, "tool call %zu", i + 1);
    return true;
}

/* Templates read reasoning under either name, and transformers fills in both. */
static bool normalize_reasoning(Json *message, Error *err) {
    static const char *const keys[] = {"reasoning_content", "thinking", "reasoning"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        Json *reasoning = json_get(message, keys[i]);
        if (!reasoning) continue;
        if (!json_is_string(reasoning))
            return refuse(err, "its \"%s\" is %s: write it as a string", keys[i],
                          json_kind(reasoning));
        if (!json_get(message, "thinking")) json_set(message, "thinking", json_copy(reasoning));
        json_set(message, "reasoning_content", json_copy(reasoning));
        break;
    }
    return true;
}

static bool check_weight(const Json *message, Error *err) {
    double weight = json_get_number(message, "weight", -1);
    return !json_get(message, "weight") || weight == 0 || weight == 1 ||
           refuse(err, "its \"weight\" must be 0 (do not train on it) or 1");
}

static bool normalize_message(Json *message, Error *err) {
    if (!json_is_object(message))
        return refuse(err, "it is %s: write {\"role\": \"...\", \"content\": \"...\"}",
                      json_kind(message));
    remove_empty_keys(message);
    return check_role(message, err) && normalize_calls(message, err) &&
           normalize_reasoning(message, err) && normalize_content(message, err) &&
           check_weight(message, err);
}

bool messages_normalize(Json *messages, Error *err) {
    if (!json_is_list(messages))
        return refuse(err,
                      "the messages are %s: write a list of {\"role\": \"...\", \"content\": "
                      "\"...\"}",
                      json_kind(messages));
    for (size_t i = 0; i < json_length(messages); i++)
        if (!normalize_message(json_object_array_get_idx(messages, i), err))
            return error_at(err, "message %zu", i + 1);
    return true;
}

bool tools_normalize(Json *tools, Json **out, Error *err) {
    Json *list = NULL;
    *out = NULL;
    if (!json_is_string(tools))
        list = json_object_get(tools);
    else if (json_string_bytes(tools) && !strict_json_parse(json_object_get_string(tools),
                                                            json_string_bytes(tools), &list, err))
        return error_at(err, "in the string \"tools\"");

    bool ok = !list || json_is_list(list);
    for (size_t i = 0; ok && i < json_length(list); i++)
        ok = json_is_object(json_object_array_get_idx(list, i));
    /* Some templates announce tools whenever the list exists, even an empty one. */
    if (ok && json_length(list))
        *out = list;
    else
        json_object_put(list);
    return ok || refuse(err, "\"tools\" must be a list of objects, each a function's JSON schema");
}
