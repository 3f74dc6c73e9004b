/* Small things that every file may use, in C and in CUDA. */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__ __forceinline__
#else
#define HOST_DEVICE static inline
#endif

#ifdef __cplusplus
#define C_LINKAGE_BEGIN extern "C" {
#define C_LINKAGE_END }
#else
#define C_LINKAGE_BEGIN
#define C_LINKAGE_END
#endif

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define JOIN(a, b) JOIN_EXPANDED(a, b)
#define JOIN_EXPANDED(a, b) a##b
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

HOST_DEVICE int64_t min_i64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

HOST_DEVICE int64_t max_i64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

HOST_DEVICE int64_t ceil_div(int64_t value, int64_t step) {
    return (value + step - 1) / step;
}

HOST_DEVICE int64_t round_up(int64_t value, int64_t step) {
    return ceil_div(value, step) * step;
}
