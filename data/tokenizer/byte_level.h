/* How byte-level vocabularies spell bytes: a visible Latin-1 byte as itself, and the other 68 as
 * the characters from U+0100 on. */
#pragma once

#include "base/common.h"

static inline uint32_t byte_level_character(uint8_t byte) {
    if (byte <= ' ') return 0x100U + byte;
    if (byte >= 0x7f && byte <= 0xa0) return 0x121U + (byte - 0x7f);
    return byte == 0xad ? 0x143 : byte;
}

/* -1 for a character that spells no byte. */
static inline int byte_level_byte(uint32_t character) {
    if (character > 0x143) return -1;
    if (character == 0x143) return 0xad;
    if (character >= 0x121) return (int)(character - 0x121 + 0x7f);
    if (character >= 0x100) return (int)(character - 0x100);
    return byte_level_character((uint8_t)character) == character ? (int)character : -1;
}
