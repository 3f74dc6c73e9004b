/* Decides from the ranks' last heartbeats whether the job has stalled, and words it. */
#pragma once

#include "base/buffer.h"
#include "base/watchdog.h"

typedef struct {
    Phase phase;
    char host[64];
    Wait wait;
    double idle_seconds; /* since its last progress, less what it is excused */
    bool is_last;        /* the rank is done */
    bool has_verdict;    /* the rank is ending the job, and has said why */
} Beat;

typedef struct {
    bool watched;
    double silent_seconds;
    Beat beat;
} RankStatus;

typedef struct {
    RankStatus *ranks;
    int count;
    bool sees_all; /* otherwise a rank that is not watched may be the one at work */
} Roster;

/* Each returns whether it found something, and then appends the ranks, hosts and phases. */
bool verdict_silent(const Roster *roster, double seconds, Buffer *text);
bool verdict_stalled(const Roster *roster, double seconds, Buffer *text);
