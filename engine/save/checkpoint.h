/* checkpoint-N folders: a model or an adapter at the top, and what resuming needs in resume/. All
 * of it streams through rank 0, which alone touches the disk, so hosts need not share one. */
#pragma once

#include "engine/cluster/cluster.h"
#include "engine/save/export.h"

typedef VECTOR(int64_t) Steps;

char *checkpoint_path(const char *output_dir, int64_t step);
Steps checkpoint_list(const char *output_dir); /* newest first, complete or not */

int64_t checkpoint_bytes(const Model *model, DType save_dtype);

/* On rank 0, for an export from a StoreSource. `record` is the rest of the manifest. */
bool checkpoint_save(const char *dir, const Export *export, Json *record, Error *err);
bool checkpoint_remove(const char *dir, Error *err);

/* On all ranks: rank 0 reads `dir` and sends the master weights and moments to the others. */
bool checkpoint_restore(Store *store, const Cluster *cluster, const char *dir, const Json *manifest,
                        Error *err);
