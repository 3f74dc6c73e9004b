/* The rows of a list in meta/, as objects, whether it is JSON lines or Parquet. */
#pragma once

#include "base/json.h"

typedef bool RowSink(void *context, const Json *row, Error *err);

/* From Parquet, every number is a double and the "stats/" columns are left out. */
bool meta_rows_read(const char *path, RowSink *take, void *context, Error *err);
