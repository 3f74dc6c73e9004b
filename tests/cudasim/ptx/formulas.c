#include "tests/cudasim/ptx/formulas.h"

#include "tests/cudasim/ptx/numbers.h"

typedef uint16_t u16;
typedef int16_t s16;
typedef uint32_t u32;
typedef int32_t s32;
typedef uint64_t u64;
typedef int64_t s64;
typedef unsigned __int128 u128;
typedef __int128 s128;
typedef float f32;
typedef double f64;

#define GET_u32(plane) (plane)[lane]
#define GET_s32(plane) (s32) GET_u32(plane)
#define GET_u16(plane) (u16) GET_u32(plane)
#define GET_s16(plane) (s16) GET_u32(plane)
#define GET_f32(plane) float_from_bits(GET_u32(plane))
#define GET_u64(plane) ((u64)(plane)[LANES + lane] << 32 | (plane)[lane])
#define GET_s64(plane) (s64) GET_u64(plane)
#define GET_f64(plane) double_from_bits(GET_u64(plane))

#define BITS_f32(value) float_bits(value)
#define BITS_f64(value) double_bits(value)
#define BITS_u16(value) (value)
#define BITS_s16(value) (u32)(value)
#define BITS_u32(value) (value)
#define BITS_s32(value) (u32)(value)
#define BITS_u64(value) (value)
#define BITS_s64(value) (u64)(value)

/* The result may be one of the inputs, but a lane never reads another lane. */
#ifdef __clang__
#define INDEPENDENT_LANES
#else
#define INDEPENDENT_LANES _Pragma("GCC ivdep")
#endif

#define FORMULA(name, D, A, B, C, ...)                                                             \
    VECTORISED static void name(u32 *d, const u32 *in_a, const u32 *in_b, const u32 *in_c,         \
                                const u32 *in_e) {                                                 \
        INDEPENDENT_LANES                                                                          \
        for (int lane = 0; lane < LANES; lane++) {                                                 \
            const A a = GET_##A(in_a);                                                             \
            const B b = GET_##B(in_b);                                                             \
            const C c = GET_##C(in_c);                                                             \
            const u32 e = in_e[lane];                                                              \
            (void)b, (void)c, (void)e;                                                             \
            const D result = (D)(__VA_ARGS__);                                                     \
            d[lane] = (u32)BITS_##D(result);                                                       \
            if (sizeof(D) == 8) d[LANES + lane] = (u32)((u64)BITS_##D(result) >> 32);              \
        }                                                                                          \
    }
#include "tests/cudasim/ptx/formula_list.h"
#undef FORMULA

static NamedFormula formulas[] = {
#define FORMULA(name, D, ...) {#name, name, sizeof(D) == 8},
#include "tests/cudasim/ptx/formula_list.h"
};

static int compare_names(const void *a, const void *b) {
    return strcmp(((const NamedFormula *)a)->name, ((const NamedFormula *)b)->name);
}

const NamedFormula *formula_named(const char *name) {
    static bool sorted;
    if (!sorted) qsort(formulas, COUNT_OF(formulas), sizeof *formulas, compare_names);
    sorted = true;
    const NamedFormula wanted = {.name = name};
    return bsearch(&wanted, formulas, COUNT_OF(formulas), sizeof *formulas, compare_names);
}
