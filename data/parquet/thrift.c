#include "data/parquet/thrift.h"

enum { MAX_NESTING = 32, LONG_LIST = 15 };

ThriftField thrift_struct(Cursor *in, ThriftType type) {
    if (type != THRIFT_STRUCT) cursor_spoil(in);
    return (ThriftField){0};
}

bool thrift_next(Cursor *in, ThriftField *field) {
    uint64_t byte = cursor_number(in, 1);
    field->type = (ThriftType)(byte & 15);
    if (field->type == THRIFT_STOP) return false;
    int step = (int)(byte >> 4);
    field->id = (int16_t)(step ? field->id + step : cursor_zigzag(in));
    return !in->bad;
}

ThriftList thrift_list(Cursor *in, ThriftType type) {
    if (type != THRIFT_LIST && type != THRIFT_SET) cursor_spoil(in);
    uint64_t byte = cursor_number(in, 1);
    ThriftList list = {byte >> 4 == LONG_LIST ? cursor_varint(in) : byte >> 4,
                       (ThriftType)(byte & 15)};
    if (list.left > in->left) cursor_spoil(in);
    return list;
}

bool thrift_next_item(const Cursor *in, ThriftList *list) {
    return !in->bad && list->left-- > 0;
}

int64_t thrift_int(Cursor *in, ThriftType type) {
    if (type < THRIFT_I16 || type > THRIFT_I64) cursor_spoil(in);
    return cursor_zigzag(in);
}

int64_t thrift_size(Cursor *in, ThriftType type) {
    int64_t size = thrift_int(in, type);
    if (size < 0) cursor_spoil(in);
    return max_i64(size, 0);
}

Span thrift_binary(Cursor *in, ThriftType type) {
    if (type != THRIFT_BINARY) cursor_spoil(in);
    return cursor_take(in, cursor_varint(in));
}

/* A boolean field is all in its header, but a boolean item takes a byte. */
static ThriftType as_item(ThriftType type) {
    return type == THRIFT_TRUE || type == THRIFT_FALSE ? THRIFT_I8 : type;
}

static void skip(Cursor *in, ThriftType type, int nesting) {
    switch (nesting > MAX_NESTING ? THRIFT_STOP : type) {
    case THRIFT_TRUE:
    case THRIFT_FALSE: break;
    case THRIFT_I8: cursor_take(in, 1); break;
    case THRIFT_DOUBLE: cursor_take(in, 8); break;
    case THRIFT_UUID: cursor_take(in, 16); break;
    case THRIFT_I16:
    case THRIFT_I32:
    case THRIFT_I64: cursor_varint(in); break;
    case THRIFT_BINARY: thrift_binary(in, type); break;
    case THRIFT_LIST:
    case THRIFT_SET:
        for (ThriftList list = thrift_list(in, type); thrift_next_item(in, &list);)
            skip(in, as_item(list.type), nesting + 1);
        break;
    case THRIFT_MAP: {
        uint64_t pairs = cursor_varint(in), types = pairs ? cursor_number(in, 1) : 0;
        for (; pairs > 0 && !in->bad; pairs--) {
            skip(in, as_item((ThriftType)(types >> 4)), nesting + 1);
            skip(in, as_item((ThriftType)(types & 15)), nesting + 1);
        }
        break;
    }
    case THRIFT_STRUCT:
        for (ThriftField field = {0}; thrift_next(in, &field);) skip(in, field.type, nesting + 1);
        break;
    default: cursor_spoil(in);
    }
}

void thrift_skip(Cursor *in, ThriftType type) {
    skip(in, type, 0);
}
