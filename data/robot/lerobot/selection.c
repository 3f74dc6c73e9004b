#include "data/robot/lerobot/selection.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#define SEPARATORS " ,\t\r\n[]"

enum { EVERY_DATASET = -1 };

typedef struct {
    int64_t dataset, first, last;
} Range;

typedef VECTOR(Range) Ranges;

static bool read_number(const char **at, int64_t *out) {
    if (!isdigit((unsigned char)**at)) return false;
    *out = strtoll(*at, (char **)at, 10);
    return true;
}

static bool read_range(const char **at, Range *range) {
    range->dataset = EVERY_DATASET;
    if (!read_number(at, &range->first)) return false;
    if (**at == ':') {
        range->dataset = range->first;
        ++*at;
        if (!read_number(at, &range->first)) return false;
    }
    range->last = range->first;
    if (**at == '-') {
        ++*at;
        if (!read_number(at, &range->last)) return false;
    }
    return range->first <= range->last && strchr(SEPARATORS, **at);
}

static bool parse_ranges(Ranges *ranges, const char *text, int datasets, Error *err) {
    for (const char *at = text ? text : ""; *(at += strspn(at, SEPARATORS));) {
        const char *start = at;
        Range range;
        if (!read_range(&at, &range))
            return refuse(err, "cannot read \"%.*s\": give numbers and ranges, as in 0 2 5-9",
                          (int)strcspn(start, SEPARATORS), start);
        if (range.dataset >= datasets)
            return refuse(err, "there is no data set %" PRId64 ": they count from 0 to %d",
                          range.dataset, datasets - 1);
        vector_push(ranges, range);
    }
    return true;
}

/* Counts the episodes that it marks. */
static bool mark(Recording *recording, int dataset, const Ranges *ranges, EpisodeRole role,
                 int64_t *marked, Error *err) {
    const Episode *first = recording->episodes.items, *last = first + recording->episodes.count - 1;
    for (size_t i = 0; i < ranges->count; i++) {
        Range range = ranges->items[i];
        if (range.dataset != EVERY_DATASET && range.dataset != dataset) continue;
        for (int64_t index = range.first; index <= range.last; index++, ++*marked) {
            Episode *episode = recording_episode(recording, index);
            if (!episode)
                return refuse(
                    err, "%s has no episode %" PRId64 ": its %zu run from %" PRId64 " to %" PRId64,
                    recording->name, index, recording->episodes.count, first->index, last->index);
            episode->role = role;
        }
    }
    return true;
}

static void hold_out_last(Recording *recording, double fraction) {
    int64_t chosen = 0;
    for (size_t i = 0; i < recording->episodes.count; i++)
        chosen += recording->episodes.items[i].role == EPISODE_TRAINING;
    int64_t left = min_i64(max_i64(llround(fraction * (double)chosen), 1), chosen - 1);
    for (size_t i = recording->episodes.count; left > 0 && i-- > 0;) {
        Episode *episode = &recording->episodes.items[i];
        if (episode->role != EPISODE_TRAINING) continue;
        episode->role = EPISODE_HELD_OUT;
        left--;
    }
}

static bool select_in(Recording *recording, int dataset, const Ranges *chosen,
                      const Ranges *held_out, double fraction, Error *err) {
    int64_t marked = 0;
    if (!mark(recording, dataset, chosen, EPISODE_TRAINING, &marked, err))
        return error_at(err, "episodes");
    for (size_t i = 0; i < recording->episodes.count; i++) {
        recording->episodes.items[i].dataset = dataset;
        if (!marked) recording->episodes.items[i].role = EPISODE_TRAINING;
    }
    if (fraction > 0) hold_out_last(recording, fraction);
    return mark(recording, dataset, held_out, EPISODE_HELD_OUT, &marked, err) ||
           error_at(err, "held_out_episodes");
}

bool select_episodes(Recording *recordings, const RobotSpec *spec, Error *err) {
    double fraction = spec->held_out_fraction;
    if (!(fraction >= 0 && fraction < 1))
        return refuse(err, "held_out_fraction is %g, but must be from 0 to below 1", fraction);
    Ranges chosen = {0}, held_out = {0};
    bool ok = (parse_ranges(&chosen, spec->episodes, spec->dataset_count, err) ||
               error_at(err, "episodes")) &&
              (parse_ranges(&held_out, spec->held_out_episodes, spec->dataset_count, err) ||
               error_at(err, "held_out_episodes"));
    if (ok && held_out.count && fraction > 0)
        ok = refuse(err, "give held_out_episodes or held_out_fraction, not both");
    for (int i = 0; ok && i < spec->dataset_count; i++)
        ok = select_in(&recordings[i], i, &chosen, &held_out, fraction, err);
    free(chosen.items);
    free(held_out.items);
    return ok;
}
