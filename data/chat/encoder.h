/* Turns a conversation into ids and targets. The ids always come from one render of the whole chat;
 * other renders only locate the targets. Each thread needs its own encoder. */
#pragma once

#include "data/chat/audit.h"
#include "data/chat/chat.h"

typedef struct ChatEncoder ChatEncoder;

typedef struct {
    bool assistant_only;
    size_t prompt_messages; /* this many at the start are never targets */
} ChatTargets;

/* Valid until the encoder's next use. */
typedef struct {
    const Token *tokens;
    const bool *is_target;
    size_t count;
    Audit audit;
} EncodedChat;

ChatEncoder *chat_encoder_create(const ChatFormat *chat);
void chat_encoder_free(ChatEncoder *encoder);

/* The conversation is as the user wrote it, and is overwritten. */
bool chat_encode(ChatEncoder *encoder, Conversation chat, ChatTargets targets, EncodedChat *out,
                 Error *err);
