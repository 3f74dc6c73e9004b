/* Reads JSON in place, for vocabularies and merges. json-c would build half a million objects for
 * those, and it ends a key at a NUL, which is a token like any other. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

/* Over valid UTF-8 that is followed by a NUL. */
typedef struct {
    const char *start, *at, *end;
} Scanner;

/* Each skips white space first, and is false if something else comes next. */
bool scan_symbol(Scanner *scanner, char symbol);
bool scan_end(Scanner *scanner);
bool scan_string(Scanner *scanner, Buffer *out); /* appends it */
bool scan_whole_number(Scanner *scanner, int64_t *out);
/* Finds a value's extent by its brackets, without checking what is between them. */
bool scan_past_value(Scanner *scanner, Scanner *value);

typedef bool ItemReader(void *context, Scanner *scanner, const Buffer *key, Error *err);

/* Call `read` to take each value. In an array the key is NULL. */
bool scan_object(Scanner *scanner, ItemReader *read, void *context, Error *err);
bool scan_array(Scanner *scanner, ItemReader *read, void *context, Error *err);

size_t scanner_line(const Scanner *scanner);
bool scanner_refuse(const Scanner *scanner, const char *expected, Error *err);
