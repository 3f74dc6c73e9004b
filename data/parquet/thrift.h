/* Thrift's compact protocol, in which Parquet writes its footer and page headers. A value of the
 * wrong type spoils the cursor. A struct is read as
 *
 *     for (ThriftField field = thrift_struct(in, type); thrift_next(in, &field);)
 *         if (field.id == 1) size = thrift_int(in, field.type);
 *         else thrift_skip(in, field.type);
 */
#pragma once

#include "data/parquet/cursor.h"

typedef enum {
    THRIFT_STOP,
    THRIFT_TRUE,
    THRIFT_FALSE,
    THRIFT_I8,
    THRIFT_I16,
    THRIFT_I32,
    THRIFT_I64,
    THRIFT_DOUBLE,
    THRIFT_BINARY,
    THRIFT_LIST,
    THRIFT_SET,
    THRIFT_MAP,
    THRIFT_STRUCT,
    THRIFT_UUID,
} ThriftType;

typedef struct {
    int16_t id;
    ThriftType type;
} ThriftField;

typedef struct {
    size_t left;
    ThriftType type;
} ThriftList;

ThriftField thrift_struct(Cursor *in, ThriftType type);
bool thrift_next(Cursor *in, ThriftField *field);

ThriftList thrift_list(Cursor *in, ThriftType type);
bool thrift_next_item(const Cursor *in, ThriftList *list);

int64_t thrift_int(Cursor *in, ThriftType type);
int64_t thrift_size(Cursor *in, ThriftType type); /* never negative */
Span thrift_binary(Cursor *in, ThriftType type);
void thrift_skip(Cursor *in, ThriftType type);
