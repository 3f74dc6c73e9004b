/* Reads a JSON Lines file in blocks of bounded size. Splitting is serial and cheap; parsing a
 * record is left to whichever thread takes it. Pipes work, since the file is read once, front to
 * back. */
#pragma once

#include "base/alloc.h"
#include "base/json.h"

#define JSONL_MAX_LINE_BYTES (64 * MIB)
enum { JSONL_BLOCK_RECORDS = 8192 };

typedef struct {
    const char *text;
    size_t length;
    int64_t line; /* from 1 */
} Record;

typedef VECTOR(Record) Records;

typedef struct JsonlReader JsonlReader;

JsonlReader *jsonl_open(const char *path, Error *err);
void jsonl_close(JsonlReader *reader);

/* Replaces `out` with the next lines that are not blank, which stay valid until the next call.
 * There are none at the end of the file. */
bool jsonl_next_block(JsonlReader *reader, Records *out, Error *err);

/* The record's object. The error leaves the file and the line to the caller. */
Json *jsonl_parse(Record record, Error *err);
