/* A run's numbers, on their way to metrics.jsonl, all_results.json and standard output. */
#pragma once

#include <stdio.h>

#include "engine/config/config.h"

typedef struct {
    Json *lines; /* so far; checkpoints keep them, so that after a resume each step appears once */
    FILE *file;  /* NULL except on rank 0 */
    bool as_json;
} Metrics;

/* `earlier` is a checkpoint's lines, or NULL. */
bool metrics_open(Metrics *metrics, const Config *config, bool writes, Json *earlier, Error *err);
/* Takes `line`, and prints `text` for it unless JSON was asked for. */
void metrics_add(Metrics *metrics, Json *line, const char *text);
void metrics_close(Metrics *metrics);

void results_print(const Config *config, Json *results);
void results_print_folder(const Config *config, const char *dir);
/* Writes all_results.json. With `merge`, the keys already there stay. */
bool results_write(const Config *config, Json *results, bool merge, Error *err);
