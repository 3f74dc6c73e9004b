/* Reads the Python file in which Isaac-GR00T's users declare a modality config. Nothing is run. */
#pragma once

#include "base/json.h"

#define PYTHON_MAX_BYTES (1 * MIB)
enum { PYTHON_MAX_DEPTH = 32, PYTHON_MAX_VALUES = 100000 };

/* Returns {tag: config} for what the text registers, each config as Isaac-GR00T saves it. A NUL
 * follows the text. The error gives the line. */
Json *python_read_configs(const char *text, size_t length, Error *err);
