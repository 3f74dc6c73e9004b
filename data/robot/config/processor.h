/* A model's three processor files: the settings in them, and the same files with a tag added. */
#pragma once

#include "data/image/pipeline.h"
#include "data/robot/codec.h"
#include "data/robot/robot.h"

enum { PROCESSOR_CONFIG, PROCESSOR_STATISTICS, PROCESSOR_IDS };

typedef struct {
    char *tag;
    int32_t embodiment_id;
    int32_t max_state_width, max_action_width, max_horizon;
    bool formalize_language, relative_actions;
    CodecSettings codec;
    ImageSettings images;

    char *dir;
    Json *files[ROBOT_FILES];
    char *texts[ROBOT_FILES]; /* after processor_set_tag */
} Processor;

bool processor_exists(const char *model_dir);
/* Fills a processor that starts as {0} and is freed whatever the result. */
bool processor_read(Processor *processor, const RobotSpec *spec, Error *err);
void processor_free(Processor *processor);

/* What the model has for the tag, or NULL. Both are borrowed. */
Json *processor_modality_config(const Processor *processor);
Json *processor_statistics(const Processor *processor);

/* Refuses a placed config that is too long or too wide for the model. */
bool processor_check_limits(const Processor *processor, const ModalityConfig *config, Error *err);
void processor_set_tag(Processor *processor, const ModalityConfig *config, Json *statistics);
RobotFile processor_file(const Processor *processor, int index);
