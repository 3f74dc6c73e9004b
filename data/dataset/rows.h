/* Turns one row, whatever file it came from, into ids and labels. Each thread needs its own
 * encoder. */
#pragma once

#include "data/chat/encoder.h"
#include "data/dataset/dataset.h"

typedef struct RowEncoder RowEncoder;

/* Not yet truncated. Start from {0}. */
typedef struct {
    TokenIds ids, labels;
    bool is_chat;
    Audit audit;
} EncodedRow;

RowEncoder *row_encoder_create(const DatasetSpec *spec); /* borrows the spec */
void row_encoder_free(RowEncoder *encoder);

/* The row is overwritten. The error leaves the file and the line to the caller. */
bool row_encode(RowEncoder *encoder, Json *row, EncodedRow *out, Error *err);
void encoded_row_free(EncodedRow *row);
