/* The hub's environment variables, read as huggingface_hub reads them. */
#pragma once

#include "base/common.h"

typedef struct {
    char *cache_dir;
    char *endpoint; /* with no slash at its end */
    char *token;    /* NULL for none; never goes into a message */
    bool offline;
    int probe_timeout_seconds, download_timeout_seconds;
} HubSettings;

HubSettings hub_settings_read(void);
void hub_settings_free(HubSettings *settings);
