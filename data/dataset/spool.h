/* Examples on disk: appended in order, then mapped and read by index from any thread. The files are
 * unlinked, so nothing is left behind however the process ends, and the kernel may evict them. */
#pragma once

#include "data/dataset/dataset.h"

typedef struct Spool Spool;

Spool *spool_create(Error *err); /* under $TMPDIR, or /tmp */
void spool_free(Spool *spool);

bool spool_append(Spool *spool, Example example, Error *err);
bool spool_seal(Spool *spool, Error *err); /* needs at least one example */
Example spool_example(const Spool *spool, int64_t index);
