/* The values that a model starts from, read by range so that no rank needs more than its own. */
#pragma once

#include "engine/save/base_model.h"

/* Finds the tokens that the base model never trained: those of `markers` (which may be NULL) whose
 * embedding is all but zero, and those past its files' last row. They start near the mean token,
 * and under LoRA they get trained rows, for which the model is made again. */
bool start_fresh_tokens(BaseModel *base, const TokenIds *markers, Error *err);

/* A tensor's values: a loaded adapter's, the files', or else new ones drawn from the seed. */
bool start_values(const BaseModel *base, const Param *param, int64_t first, int64_t count,
                  void *values, DType dtype, Error *err);
/* The dtype that loses nothing of them. */
DType start_dtype(const BaseModel *base, const Param *param);

/* A whole matrix in NF4. The caller frees its data, which is NULL on failure. */
Nf4 start_nf4(const BaseModel *base, const Param *param, ThreadPool *pool, Error *err);
