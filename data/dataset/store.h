/* Examples on disk: appended in order, then mapped and read by index from any thread. The files are
 * unlinked, so nothing is left behind however the process ends, and the kernel may evict them. */
#pragma once

#include "data/dataset/dataset.h"

typedef struct ExampleStore ExampleStore;

ExampleStore *store_create(Error *err); /* under $TMPDIR, or /tmp */
void store_free(ExampleStore *store);

bool store_append(ExampleStore *store, Example example, Error *err);
bool store_seal(ExampleStore *store, Error *err); /* needs at least one example */
Example store_example(const ExampleStore *store, int64_t index);
