/* The inside of a ChatFormat, for this folder only. It is read-only once loaded. */
#pragma once

#include "data/chat/chat.h"
#include "data/chat/turns.h"

typedef struct {
    char *source; /* NULL if there is no such template */
    Renderer renderer;
    bool needs_tools;
    TurnMarks marks; /* for rows without chat_template_kwargs */
} ChatTemplate;

struct ChatFormat {
    ChatTemplate standard, tool_use;
    TokenIds turn_ends;
};

static inline const ChatTemplate *chat_template_for(const ChatFormat *chat, const Json *tools) {
    return tools && chat->tool_use.source ? &chat->tool_use : &chat->standard;
}
