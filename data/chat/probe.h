/* Learns a template's marks by rendering a few made-up chats and reading what it writes between
 * their messages. */
#pragma once

#include "data/chat/turns.h"

/* `options` are a row's chat_template_kwargs, which may change the marks, or NULL. A template that
 * `needs_tools` gets them in every chat. A mark that cannot be learned is left out, and rows that
 * need it are refused later. */
TurnMarks probe_marks(const Renderer *renderer, Json *options, bool needs_tools);
