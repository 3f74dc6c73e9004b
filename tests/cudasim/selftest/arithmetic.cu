/* The same source, compiled for the host and for the simulator, on seeded inputs. */
#include <math.h>
#include <stdio.h>

#include "base/floats.h"
#include "base/random.h"
#include "kernels/cuda/ptx.cuh"
#include "tests/cudasim/selftest/case.h"

constexpr int INPUTS = 4096, RESULT_LIMIT = 64;

struct Results {
    uint64_t exact[RESULT_LIMIT];
    double close[RESULT_LIMIT];
    int exact_count, close_count;

    HOST_DEVICE void equal(uint64_t value) { exact[exact_count++] = value; }
    HOST_DEVICE void same(float value) { equal(float_bits(value)); }
    HOST_DEVICE void near(double value) { close[close_count++] = value; }
};

#ifdef __CUDA_ARCH__
#define EITHER(on_device, on_host) (on_device)
#else
#define EITHER(on_device, on_host) (on_host)
#endif

template <typename T>
HOST_DEVICE void integers(Results &r, T a, T b, int shift) {
    const T divisor = b > 0 || b + 1 < 1 ? b + (b == (T)-1) * 2 : 1;
    r.equal((T)(a / divisor));
    r.equal((T)(a % divisor));
    r.equal((T)(a / 7));
    r.equal((T)((uint64_t)a * (uint64_t)b + 3));
    r.equal((T)(a >> shift % (8 * sizeof(T))));
    r.equal((T)(a < b ? a : b ^ ~a));
    r.same((float)a);
}

HOST_DEVICE void floats(Results &r, float x, float y) {
    r.same(fmaf(x, y, 1));
    r.same(x / y);
    r.same(sqrtf(fabsf(x)));
    r.same(fmaxf(x, y));
    r.same(rintf(x));
    r.same(floorf(x));
    r.same((float)((double)x / y));
    r.equal((uint64_t)(int32_t)(x * 1000));
    r.equal(x <= y);
    r.equal(EITHER(pack_bf16(x, y), bf16_from_float(x) | (uint32_t)bf16_from_float(y) << 16));
    r.near(expf(x));
    r.near(logf(fabsf(x)));
    r.near(tanhf(x));
    r.near(erff(x));
    r.near(sinf(x * 10000));
    r.near(cosf(y));
    r.near(powf(fabsf(x), y / 8));
    r.near(EITHER(rsqrtf(fabsf(x)), 1 / sqrtf(fabsf(x))));
    r.near(exp((double)x));
    r.near(pow(fabs((double)x), (double)y));
}

HOST_DEVICE void compute(Results &r, int input) {
    const uint64_t a = random_at(1, input) >> input % 61, b = random_at(2, input) >> input % 59;
    const int shift = input % 64;
    r.exact_count = r.close_count = 0;
    integers<uint64_t>(r, a, b, shift);
    integers<int64_t>(r, (int64_t)(0 - a) / 2, (int64_t)b / 2, shift);
    integers<uint32_t>(r, (uint32_t)a, (uint32_t)b, shift);
    integers<int32_t>(r, (int32_t)a / 2, (int32_t)b / 2, shift);
    integers<int16_t>(r, (int16_t)a, (int16_t)b, shift);
    integers<uint8_t>(r, (uint8_t)a, (uint8_t)b, shift);
    r.equal(EITHER(__popcll(a), __builtin_popcountll(a)));
    r.equal(EITHER(__clzll((int64_t)a | 1), __builtin_clzll(a | 1)));
    r.equal(EITHER(__byte_perm((uint32_t)a, 0, 0x0123), __builtin_bswap32((uint32_t)a)));
    floats(r, (float)(int32_t)random_at(3, input) * 0x1p-27F,
           (float)(int32_t)random_at(4, input) * 0x1p-27F);
}

static __global__ void compute_all(Results *results) {
    const int input = (int)(blockIdx.x * blockDim.x + threadIdx.x);
    compute(results[input], input);
}

/* CUDA documents at most 4 units in the last place for these functions; the host adds 1. */
static void arithmetic_matches_the_host(bool) {
    static Results results[INPUTS];
    Results *computed = (Results *)on_device(NULL, sizeof results);
    compute_all<<<INPUTS / 64, 64>>>(computed);
    download(results, computed, sizeof results);
    for (int input = 0; input < INPUTS; input++) {
        const Results &got = results[input];
        Results wanted;
        compute(wanted, input);
        for (int i = 0; i < wanted.exact_count; i++) {
            if (got.exact[i] != wanted.exact[i]) fprintf(stderr, "input %d, result %d\n", input, i);
            REQUIRE(got.exact[i] == wanted.exact[i]);
        }
        for (int i = 0; i < wanted.close_count; i++)
            REQUIRE(fabs(got.close[i] - wanted.close[i]) <= 5 * 0x1p-23 * fabs(wanted.close[i]));
    }
}

const Case arithmetic_cases[] = {CASE(arithmetic_matches_the_host, NULL), {}};
