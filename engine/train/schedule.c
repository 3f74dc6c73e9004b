#include "engine/train/schedule.h"

#include <math.h>

#include "engine/config/options.h"

bool schedule_check(const Config *config, Error *err) {
    static const char *const keys[SCHEDULE_INVERSE_SQRT + 1] = {
        [SCHEDULE_COSINE] = "num_cycles",
        [SCHEDULE_COSINE_WITH_RESTARTS] = "num_cycles",
        [SCHEDULE_COSINE_WITH_MIN_LR] = "num_cycles|min_lr|min_lr_rate",
        [SCHEDULE_POLYNOMIAL] = "lr_end|power",
        [SCHEDULE_INVERSE_SQRT] = "timescale",
    };
    const char *known = keys[config->lr_scheduler_type];
    Json *kwargs = config->lr_scheduler_kwargs;
    if (config->lr_scheduler_type == SCHEDULE_COSINE_WITH_MIN_LR &&
        !json_get(kwargs, "min_lr") == !json_get(kwargs, "min_lr_rate"))
        return refuse(err, "cosine_with_min_lr needs either min_lr or min_lr_rate in "
                           "lr_scheduler_kwargs");
    if (!kwargs) return true;
    json_object_object_foreach(kwargs, key, value) {
        if (!known || choice_index(known, key) < 0)
            return refuse(err, "lr_scheduler_kwargs has %s, but this schedule takes %s", key,
                          known ? known : "nothing");
        if (json_object_get_double(value) < 0)
            return refuse(err, "lr_scheduler_kwargs: %s must not be negative", key);
    }
    return true;
}

int64_t schedule_steps(double count_or_share, int64_t total_steps) {
    return (int64_t)(count_or_share >= 1 ? count_or_share
                                         : ceil(count_or_share * (double)total_steps));
}

Schedule schedule_create(const Config *config, int64_t total_steps) {
    int64_t warmup = config->warmup_steps > 0
                         ? schedule_steps(config->warmup_steps, total_steps)
                         : (int64_t)ceil(config->warmup_ratio * (double)total_steps);
    return (Schedule){config, total_steps, warmup};
}

double schedule_rate(const Schedule *schedule, int64_t steps_done) {
    const Config *config = schedule->config;
    const Json *kwargs = config->lr_scheduler_kwargs;
    double peak = config->learning_rate, warmup = (double)schedule->warmup_steps;
    double since_warmup = (double)steps_done - warmup;
    double progress = since_warmup / fmax((double)schedule->total_steps - warmup, 1);
    if (since_warmup < 0 && config->lr_scheduler_type != SCHEDULE_CONSTANT)
        return peak * (double)steps_done / warmup;

    switch (config->lr_scheduler_type) {
    case SCHEDULE_LINEAR: return peak * fmax(1 - progress, 0);
    case SCHEDULE_COSINE:
    case SCHEDULE_COSINE_WITH_MIN_LR: {
        double cycles = json_get_number(kwargs, "num_cycles", 0.5);
        double least =
            json_get_number(kwargs, "min_lr", peak * json_get_number(kwargs, "min_lr_rate", 0));
        return least + (peak - least) * (1 + cos(2 * M_PI * cycles * progress)) / 2;
    }
    case SCHEDULE_COSINE_WITH_RESTARTS:
        return peak *
               (1 + cos(M_PI * fmod(json_get_number(kwargs, "num_cycles", 1) * progress, 1))) / 2;
    case SCHEDULE_POLYNOMIAL: {
        double end = json_get_number(kwargs, "lr_end", 1e-7);
        return end + (peak - end) * pow(1 - progress, json_get_number(kwargs, "power", 1));
    }
    case SCHEDULE_INVERSE_SQRT: {
        double timescale = json_get_number(kwargs, "timescale", warmup > 0 ? warmup : 10000);
        return peak / sqrt(1 + since_warmup / fmax(timescale, 1));
    }
    case SCHEDULE_CONSTANT:
    case SCHEDULE_CONSTANT_WITH_WARMUP: break;
    }
    return peak;
}
