#include "engine/cluster/verdict.h"

#include <string.h>

#include "base/log.h"

enum { MOST_GROUPS_SHOWN = 32 };
/* Ranks that fail together reach the limit at slightly different times. */
static const double nearly = 0.75;

typedef bool Charge(const RankStatus *rank, double seconds);

static bool is_silent(const RankStatus *rank, double seconds) {
    return rank->watched && rank->silent_seconds >= seconds;
}

static bool is_idle(const RankStatus *rank, double seconds) {
    return rank->watched && rank->beat.idle_seconds >= seconds;
}

static bool is_stuck(const RankStatus *rank, double seconds) {
    return is_idle(rank, seconds) && rank->beat.wait == WAIT_NONE;
}

static bool is_alike(const Beat *a, const Beat *b, bool tells_waits) {
    return !strcmp(a->host, b->host) && !strcmp(a->phase.text, b->phase.text) &&
           (!tells_waits || a->wait == b->wait);
}

/* A line for each run of like ranks: "ranks 8-15 on n2, in step 5, waiting for the GPU". */
static void list_ranks(const Roster *roster, Charge *charge, double seconds, Buffer *text) {
    static const char *const waits[] = {[WAIT_NONE] = "",
                                        [WAIT_PEERS] = ", waiting for other ranks",
                                        [WAIT_NCCL] = ", waiting for NCCL",
                                        [WAIT_GPU] = ", waiting for the GPU"};
    const RankStatus *ranks = roster->ranks;
    bool tells_waits = charge != is_silent;
    int groups = 0;
    for (int first = 0, last; first < roster->count; first = last + 1) {
        last = first;
        if (!charge(&ranks[first], seconds)) continue;
        const Beat *beat = &ranks[first].beat;
        while (last + 1 < roster->count && charge(&ranks[last + 1], seconds) &&
               is_alike(beat, &ranks[last + 1].beat, tells_waits))
            last++;
        if (++groups > MOST_GROUPS_SHOWN) continue;
        if (first == last)
            buffer_printf(text, "\n  rank %d", first);
        else
            buffer_printf(text, "\n  ranks %d-%d", first, last);
        buffer_printf(text, " on %s, %s%s", beat->host, beat->phase.text,
                      tells_waits ? waits[beat->wait] : "");
    }
    if (groups > MOST_GROUPS_SHOWN) buffer_puts(text, "\n  and more");
}

static bool any(const Roster *roster, Charge *charge, double seconds) {
    for (int rank = 0; rank < roster->count; rank++)
        if (charge(&roster->ranks[rank], seconds)) return true;
    return false;
}

static bool is_active(const RankStatus *rank, double seconds) {
    return rank->watched && !is_idle(rank, seconds);
}

static bool waits_for_device(const RankStatus *rank, double seconds) {
    return is_idle(rank, seconds) && (rank->beat.wait == WAIT_GPU || rank->beat.wait == WAIT_NCCL);
}

bool verdict_silent(const Roster *roster, double seconds, Buffer *text) {
    if (!any(roster, is_silent, seconds)) return false;
    buffer_puts(text, "no heartbeat has come from");
    list_ranks(roster, is_silent, nearly * seconds, text);
    buffer_puts(text, "\nIt was killed or stopped, or its host or link is down. dmesg on that host "
                      "shows whether it ran out of memory.");
    return true;
}

bool verdict_stalled(const Roster *roster, double seconds, Buffer *text) {
    if (verdict_silent(roster, seconds, text)) return true;
    if (any(roster, is_stuck, seconds)) {
        buffer_puts(text, "a system call has not returned to");
        list_ranks(roster, is_stuck, nearly * seconds, text);
        buffer_puts(text, "\nCheck the file systems that it reads and writes.");
        return true;
    }
    if (!roster->sees_all || any(roster, is_active, seconds)) return false;
    buffer_puts(text, "no rank has made progress");
    list_ranks(roster, is_idle, seconds, text);
    buffer_puts(text, any(roster, waits_for_device, seconds)
                          ? "\nCheck the GPUs with nvidia-smi, and name the interface that joins "
                            "the hosts in NCCL_SOCKET_IFNAME. NCCL_DEBUG=INFO shows more."
                          : "\nCheck the firewall, and name the interface that joins the hosts: "
                            "mpirun --mca btl_tcp_if_include NAME.");
    return true;
}
