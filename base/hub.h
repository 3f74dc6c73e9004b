/* Models from the Hugging Face hub, kept in the cache that Python's clients use. */
#pragma once

#include "base/error.h"

/* What a command needs of a model. Each includes the ones before it. */
typedef enum { HUB_CONFIG, HUB_TOKENIZER, HUB_WEIGHTS } HubNeed;

/* Returns the folder that holds a model, for the caller to free. A folder is returned as it is; a
 * hub id is downloaded unless the cache has it. `revision` is a branch, tag or commit. Processes
 * on several hosts may call this at once with one cache. */
char *hub_resolve_model(const char *name_or_path, const char *revision, HubNeed need, Error *err);
