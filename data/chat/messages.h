/* Checks a conversation's parts, and rewrites them in place into the one form that templates get:
 * content is a string, arguments are an object, and no key is null. The ways of writing a chat
 * thereby all give the same ids. */
#pragma once

#include "data/chat/strict_json.h"

bool messages_normalize(Json *messages, Error *err);
/* Takes a list, or one encoded as a string. `*out` is a new reference, or NULL for no tools. */
bool tools_normalize(Json *tools, Json **out, Error *err);

bool message_is_assistant(const Json *message);
size_t messages_count_assistant(const Json *messages, size_t among_first);
/* The object with the "name" of a call or a schema, which may be wrapped in "function". */
Json *function_of(Json *entry);
