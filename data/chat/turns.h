/* Finds the assistant's turns in a rendered chat, by the marks that its template writes around
 * them. No prefix of the chat is rendered, so it does not matter that a template writes a turn
 * differently once others follow it. */
#pragma once

#include "data/chat/render.h"

/* What comes just before a reply. */
typedef struct {
    char *mark;   /* begins and ends with no white space */
    char *prompt; /* the mark, and all that follows it in a generation prompt */
    /* A header names the assistant, so a reply must follow it. Any other mark only closes the
     * message before, as [/INST] does, and several may come before one reply. */
    bool is_header;
} Opener;

typedef struct {
    VECTOR(Opener) openers;
    Strings ends; /* each is one added token */
    CallStyle call_style;
} TurnMarks;

void turn_marks_free(TurnMarks *marks);

/* Spoils every mark inside the strings of a chat, in place and without changing their length, so
 * that a second render holds only the marks that the template wrote. Tells whether it found any. */
bool turns_disarm(const TurnMarks *marks, Conversation chat);

/* Replaces `out` with the spans from each reply's first byte to the end of its turn-end token, in
 * the render of a disarmed chat. False unless they match the assistant's messages in number. */
bool turns_find(const TurnMarks *marks, const Buffer *text, const Json *messages, TextSpans *out);

/* Replaces `out` with the spans of {% generation %} blocks, and the turn ends that they omit.
 * Unless the marks are `confirmed`, a turn end must follow its block directly, since a later one
 * could be another speaker's. */
void turns_from_blocks(const TurnMarks *marks, bool confirmed, const JinjaOutput *render,
                       TextSpans *out);

/* The length of the white space at the start of `text`. */
size_t leading_space(const char *text);
