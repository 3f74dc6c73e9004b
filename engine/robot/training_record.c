#include "engine/robot/training_record.h"

#include <string.h>

#include "base/files.h"
#include "base/hash.h"
#include "base/log.h"

typedef struct {
    const char *episodes, *held_out_episodes;
    double held_out_fraction;
} Choice;

/* A folder is known by its description, since it may have moved, and a hub data set by its id. */
static Json *identify_datasets(const Config *config) {
    Json *names = json_object_new_array();
    for (size_t i = 0; i < json_length(config->dataset_path); i++) {
        const char *name =
            json_object_get_string(json_object_array_get_idx(config->dataset_path, i));
        char *path = path_join(name, "meta/info.json");
        FileSum sum;
        Error absent;
        json_object_array_add(names, file_sum(path, &sum, &absent)
                                         ? json_object_new_string(hash_hex(sum.xxh3).text)
                                         : json_object_new_string(name));
        free(path);
    }
    return names;
}

Json *training_record_make(const Config *config) {
    Json *record = json_object_new_object();
    json_set_string(record, "embodiment_tag", config->embodiment_tag);
    json_set(record, "datasets", identify_datasets(config));
    json_set_string(record, "episodes", config->episodes);
    json_set_string(record, "held_out_episodes", config->held_out_episodes);
    json_set_number(record, "held_out_fraction", config->held_out_fraction);
    return record;
}

static bool follow_letterbox(Config *config, const Json *settings) {
    bool trained = json_get_bool(settings, "letterbox", config->letterbox);
    const char *flag = trained ? "--letterbox" : "--no-letterbox";
    if (trained == config->letterbox) return true;
    if (config_is_given(config, "letterbox")) {
        log_warning("the model was trained with %s, and is evaluated the other way", flag);
        return false;
    }
    log_note("Using %s, as the model was trained", flag);
    config->letterbox = trained;
    return true;
}

static bool follow_tag(Config *config, const Json *record) {
    const char *trained = json_get_string(record, "embodiment_tag", config->embodiment_tag);
    if (strcasecmp(trained, config->embodiment_tag) == 0) return true;
    if (config_is_given(config, "embodiment_tag")) {
        log_warning("the model was trained with the embodiment_tag %s, not %s", trained,
                    config->embodiment_tag);
        return false;
    }
    log_note("Using the embodiment_tag %s, as the model was trained", trained);
    config->embodiment_tag = trained;
    return true;
}

/* The episodes that an evaluation takes. The caller frees it. */
static char *describe_choice(Choice choice) {
    const char *chosen = choice.episodes ? choice.episodes : "all";
    if (choice.held_out_fraction > 0)
        return xformat("the last %g of %s", choice.held_out_fraction, chosen);
    return xstrdup(choice.held_out_episodes ? choice.held_out_episodes : chosen);
}

static bool has_same_datasets(const Config *config, const Json *record) {
    Json *datasets = identify_datasets(config);
    bool same = json_object_equal(datasets, json_get(record, "datasets"));
    json_object_put(datasets);
    return same;
}

static bool follow_episodes(Config *config, const Json *record) {
    Choice trained = {json_get_string(record, "episodes", NULL),
                      json_get_string(record, "held_out_episodes", NULL),
                      json_get_number(record, "held_out_fraction", 0)};
    if (!trained.held_out_episodes && trained.held_out_fraction == 0) return true;
    if (!has_same_datasets(config, record)) {
        log_note("The model was trained on other data, so its held-out episodes do not apply");
        return false;
    }
    Choice given = {config->episodes, config->held_out_episodes, config->held_out_fraction};
    bool is_given =
        given.episodes || given.held_out_episodes || config_is_given(config, "held_out_fraction");
    char *held_out = describe_choice(trained), *asked = describe_choice(given);
    bool same = !is_given || strcmp(held_out, asked) == 0;
    if (!is_given) {
        log_note("Using the episodes that the model's run held out (%s)", held_out);
        config->episodes = trained.episodes;
        config->held_out_episodes = trained.held_out_episodes;
        config->held_out_fraction = trained.held_out_fraction;
    } else if (!same) {
        log_warning("the model's run held out other episodes (%s), so it may have trained on "
                    "these (%s)",
                    held_out, asked);
    }
    free(held_out);
    free(asked);
    return same;
}

bool training_record_follow(Config *config, const Json *run) {
    const Json *record = json_get(run, "robot");
    bool same = follow_letterbox(config, json_get(run, "settings"));
    same &= follow_tag(config, record);
    same &= follow_episodes(config, record);
    return same;
}
