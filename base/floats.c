#include "base/floats.h"

/* Multiplying by 2^112 moves an exponent from half's bias to float's, subnormals included. */
float f16_to_float(uint16_t value) {
    uint32_t sign = (uint32_t)(value & 0x8000U) << 16;
    uint32_t magnitude = (uint32_t)(value & 0x7fffU) << 13;
    if ((value & 0x7c00U) == 0x7c00U) return float_from_bits(sign | 0x7f800000U | magnitude);
    return float_from_bits(sign | float_bits(float_from_bits(magnitude) * 0x1p112F));
}

uint16_t f16_from_float(float value) {
    uint32_t sign = float_bits(value) >> 16 & 0x8000U;
    uint32_t bits = float_bits(value) & 0x7fffffffU;
    if (bits > 0x7f800000U) return (uint16_t)(sign | 0x7e00U);
    if (bits >= float_bits(65520.0F)) return (uint16_t)(sign | 0x7c00U);
    /* Adding 0.5 leaves a subnormal half in the low bits, rounded by the hardware. */
    if (bits < float_bits(0x1p-14F))
        return (uint16_t)(sign | (float_bits(float_from_bits(bits) + 0.5F) - float_bits(0.5F)));
    uint32_t rebiased = bits - (112U << 23);
    return (uint16_t)(sign | (rebiased + 0xfffU + (bits >> 13 & 1)) >> 13);
}
