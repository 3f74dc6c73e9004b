/* The simulator and the kernels come from one reading of the PTX manual. These cases hold the
 * tensor-core instructions, and the kernels' wrappers of them, to CuTe's reading. */
#include "base/random.h"
#include "kernels/cuda/ptx.cuh"
#include "tests/cudasim/selftest/case.h"

#include "tests/cudasim/selftest/cute_layouts.inc"

struct Fragments {
    union {
        Bf16 a[8];
        uint32_t a_pairs[4];
    };
    union {
        Bf16 b[4];
        uint32_t b_pairs[2];
    };
    float c[4];
};

static __global__ void multiply_k16(Fragments *lanes, bool swapped) {
    Fragments &f = lanes[threadIdx.x];
    const uint32_t *a = f.a_pairs, given[] = {a[0], a[swapped ? 2 : 1], a[swapped ? 1 : 2], a[3]};
    mma_m16n8k16(f.c, given, f.b_pairs[0], f.b_pairs[1]);
}

static __global__ void multiply_k8(Fragments *lanes, bool swapped) {
    Fragments &f = lanes[threadIdx.x];
    asm("mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(f.c[0]), "+f"(f.c[1]), "+f"(f.c[2]), "+f"(f.c[3])
        : "r"(f.a_pairs[swapped]), "r"(f.a_pairs[!swapped]), "r"(f.b_pairs[0]));
}

static float element(char matrix, int index) {
    return (float)(random_at(matrix, index) % 200) - 100;
}

template <int K>
static void check_mma(void (*kernel)(Fragments *, bool), bool planted,
                      const uint8_t (&a)[32][K / 2], const uint8_t (&b)[32][K / 4],
                      const uint8_t (&c)[32][4]) {
    Fragments lanes[WARP_SIZE] = {};
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        for (int i = 0; i < K / 2; i++)
            lanes[lane].a[i] = bf16_from_float(element('a', a[lane][i]));
        for (int i = 0; i < K / 4; i++)
            lanes[lane].b[i] = bf16_from_float(element('b', b[lane][i]));
        for (int i = 0; i < 4; i++) lanes[lane].c[i] = element('c', c[lane][i]);
    }
    Fragments *computed = (Fragments *)on_device(lanes, sizeof lanes);
    kernel<<<1, WARP_SIZE>>>(computed, planted);
    download(lanes, computed, sizeof lanes);
    for (int lane = 0; lane < WARP_SIZE; lane++)
        for (int i = 0; i < 4; i++) {
            const int m = c[lane][i] % 16, n = c[lane][i] / 16;
            float product = element('c', c[lane][i]);
            for (int k = 0; k < K; k++)
                product += element('a', m + 16 * k) * element('b', n + 8 * k);
            REQUIRE(lanes[lane].c[i] == product);
        }
}

static void mma_m16n8k16_layout(bool planted) {
    check_mma<16>(multiply_k16, planted, k16_a, k16_b, k16_c);
}

static void mma_m16n8k8_layout(bool planted) {
    check_mma<8>(multiply_k8, planted, k8_a, k8_b, k8_c);
}

#define LDMATRIX "ldmatrix.sync.aligned.m8n8."

/* Each value is its own place as the tables count it. Rows are scattered, so addresses matter. */
static __global__ void load_numbered(uint32_t (*out)[4], int tiles, bool transposed) {
    __shared__ __align__(16) uint16_t rows[WARP_SIZE][8];
    uint16_t *row = rows[threadIdx.x * 5 % WARP_SIZE];
    for (int col = 0; col < 8; col++) row[col] = (uint16_t)(8 * threadIdx.x + col);
    __syncwarp();
    const uint32_t at = shared_address(row);
    uint32_t(&r)[4] = out[threadIdx.x];
    if (tiles == 4 && transposed)
        ldmatrix_trans(r, at);
    else if (tiles == 4)
        ldmatrix(r, at);
    else if (tiles == 2 && transposed)
        asm volatile(LDMATRIX "x2.trans.shared.b16 {%0, %1}, [%2];"
                     : "=r"(r[0]), "=r"(r[1])
                     : "r"(at)
                     : "memory");
    else if (tiles == 2)
        asm volatile(LDMATRIX "x2.shared.b16 {%0, %1}, [%2];"
                     : "=r"(r[0]), "=r"(r[1])
                     : "r"(at)
                     : "memory");
    else if (transposed)
        asm volatile(LDMATRIX "x1.trans.shared.b16 {%0}, [%1];" : "=r"(r[0]) : "r"(at) : "memory");
    else
        asm volatile(LDMATRIX "x1.shared.b16 {%0}, [%1];" : "=r"(r[0]) : "r"(at) : "memory");
}

template <int VALUES>
static void check_ldmatrix(const uint8_t (&places)[32][VALUES], bool transposed) {
    uint16_t loaded[WARP_SIZE][8];
    auto *out = (uint32_t(*)[4])on_device(NULL, sizeof loaded);
    load_numbered<<<1, WARP_SIZE>>>(out, VALUES / 2, transposed);
    download(loaded, out, sizeof loaded);
    for (int lane = 0; lane < WARP_SIZE; lane++)
        for (int i = 0; i < VALUES; i++) REQUIRE(loaded[lane][i] == places[lane][i]);
}

static void ldmatrix_layouts(bool planted) {
    check_ldmatrix(x1, false);
    check_ldmatrix(x2, false);
    check_ldmatrix(x4, planted);
}

static void ldmatrix_trans_layouts(bool planted) {
    check_ldmatrix(x1_trans, true);
    check_ldmatrix(x2_trans, true);
    check_ldmatrix(x4_trans, !planted);
}

const Case layout_cases[] = {
    CASE(mma_m16n8k16_layout, "not true: lanes[lane].c[i] == product"),
    CASE(mma_m16n8k8_layout, "not true: lanes[lane].c[i] == product"),
    CASE(ldmatrix_layouts, "not true: loaded[lane][i]"),
    CASE(ldmatrix_trans_layouts, "not true: loaded[lane][i]"),
    {},
};
