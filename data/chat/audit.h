/* Checks what a template does with each part of one chat. Every piece of text is replaced by a
 * numbered tag and the chat is rendered again: a tag that is missing was left out, and one on the
 * wrong side of a turn's marks shows that the marks cannot be trusted for this chat. */
#pragma once

#include "data/chat/turns.h"

typedef struct {
    int32_t reasoning_dropped; /* assistant turns */
    int32_t contents_dropped;  /* messages whose text is left out */
    bool tools_dropped;
    bool turns_confirmed; /* all that the assistant says is inside a turn, and nothing else is */
} Audit;

/* Consumes the chat, which must be disarmed. A template that leaves out a call is refused. */
bool audit_chat(const Renderer *renderer, const TurnMarks *marks, Conversation chat, Audit *out,
                Error *err);
