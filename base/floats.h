/* The 16-bit number formats, bit-exact on the host and on the GPU. */
#pragma once

#include <string.h>

#include "base/common.h"

typedef uint16_t Bf16;

HOST_DEVICE uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

HOST_DEVICE float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

HOST_DEVICE float bf16_to_float(Bf16 value) {
    return float_from_bits((uint32_t)value << 16);
}

/* To nearest, ties to even. */
HOST_DEVICE Bf16 bf16_from_float(float value) {
    uint32_t bits = float_bits(value);
    if ((bits & 0x7fffffffU) > 0x7f800000U) return 0x7fff;
    return (Bf16)((bits + 0x7fffU + (bits >> 16 & 1)) >> 16);
}

/* An fp32 master weight is kept exactly as the bf16 that products use plus a 16-bit remainder.
 * Rounding half away from zero is what makes the remainder fit a signed 16 bits. */
HOST_DEVICE Bf16 master_weight(float master) {
    return (Bf16)((float_bits(master) + 0x8000U) >> 16);
}

HOST_DEVICE int16_t master_remainder(float master) {
    return (int16_t)(float_bits(master) & 0xffffU);
}

HOST_DEVICE float master_join(Bf16 weight, int16_t remainder) {
    return float_from_bits(((uint32_t)weight << 16) + (uint32_t)(int32_t)remainder);
}

C_LINKAGE_BEGIN

/* IEEE half precision appears only in files. */
float f16_to_float(uint16_t value);
uint16_t f16_from_float(float value);

C_LINKAGE_END
