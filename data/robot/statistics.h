/* An embodiment's entry of statistics.json. */
#pragma once

#include "data/robot/lerobot/recording.h"

/* Over all the episodes' rows, and for relative actions over all their samples, of which there must
 * be one. The result does not depend on the threads. */
Json *statistics_compute(const ModalityConfig *config, const Episode *const *episodes, size_t count,
                         ThreadPool *pool);
