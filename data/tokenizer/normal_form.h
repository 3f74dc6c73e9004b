/* Unicode's composed normal form, NFC. */
#pragma once

#include "data/tokenizer/text.h"

/* False when the text is certainly in that form already. */
bool nfc_may_change(Text text);
void nfc_write(TextWriter *out, Text text);
