/* Prints cute_layouts.inc, from CuTe's own descriptions of the instructions. docs/simulator.md has
 * the command. */
#include <cstdio>

#include <cute/tensor.hpp>

using namespace cute;

/* `place` maps a lane and the number of one of its values to an index. */
template <typename Place>
static void print_table(const char *name, int values, Place place) {
    std::printf("\nstatic const uint8_t %s[32][%d] = {", name, values);
    for (int lane = 0; lane < 32; lane++) {
        std::printf("%s{", lane % (16 / values) ? " " : "\n    ");
        for (int i = 0; i < values; i++) std::printf("%s%d", i ? ", " : "", (int)place(lane, i));
        std::printf("},");
    }
    std::printf("\n};\n");
}

template <typename Fragment>
static void print_fragment(const char *name) {
    print_table(name, size<1>(Fragment{}), Fragment{});
}

template <typename Instruction>
static void print_mma(const char *a, const char *b, const char *c) {
    print_fragment<typename MMA_Traits<Instruction>::ALayout>(a);
    print_fragment<typename MMA_Traits<Instruction>::BLayout>(b);
    print_fragment<typename MMA_Traits<Instruction>::CLayout>(c);
}

/* Both of CuTe's layouts give a bit's number, so a value comes from where its first bit is. */
template <typename Instruction>
static void print_ldmatrix(const char *name) {
    const typename Copy_Traits<Instruction>::SrcLayout source;
    const typename Copy_Traits<Instruction>::DstLayout target;
    print_table(name, size<1>(target) / 16, [&](int lane, int i) {
        int at = 0;
        while (source(at / 8, at % 8 * 16) != target(lane, i * 16)) at++;
        return at;
    });
}

int main() {
    std::puts("/* Made by print_cute_layouts.cpp. For each lane's values, in the order of its "
              "registers:\n"
              " * mma: m + 16 k in A, n + 8 k in B, and m + 16 n in C;\n"
              " * ldmatrix: 8 times the lane that gave the row's address, plus the column. */");
    print_mma<SM80_16x8x16_F32BF16BF16F32_TN>("k16_a", "k16_b", "k16_c");
    print_mma<SM80_16x8x8_F32BF16BF16F32_TN>("k8_a", "k8_b", "k8_c");
    print_ldmatrix<SM75_U32x1_LDSM_N>("x1");
    print_ldmatrix<SM75_U32x2_LDSM_N>("x2");
    print_ldmatrix<SM75_U32x4_LDSM_N>("x4");
    print_ldmatrix<SM75_U16x2_LDSM_T>("x1_trans");
    print_ldmatrix<SM75_U16x4_LDSM_T>("x2_trans");
    print_ldmatrix<SM75_U16x8_LDSM_T>("x4_trans");
}
