/* A base model's tensors with its adapter added in, one matrix at a time and in fp32. With
 * load_in_4bit the adapter is added to the NF4 values that it was trained beside. */
#pragma once

#include "engine/save/export.h"

typedef struct Merge Merge;

/* What trains comes from `run`, or from the adapter's files if that is NULL. */
Merge *merge_open(const BaseModel *base, const StoreSource *run, ThreadPool *pool, Error *err);
void merge_close(Merge *merge);

ExportRead merge_read; /* whose source is a Merge */
