#pragma once

#include "base/json.h"
#include "data/parquet/parquet.h"

/* An array of the rows: lists as arrays, nulls as null, and bytes in hexadecimal. */
Json *parquet_json(const ParquetValues *values);
