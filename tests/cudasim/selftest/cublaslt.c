/* D (4 x 2) = A^T (4 x 8) B (8 x 2), all in column order, with one thing wrong at a time. */
#include <cublasLt.h>

#include "tests/cudasim/selftest/case.h"

enum { M = 4, N = 2, K = 8 };

typedef struct {
    int a_leading, a_offset, b_rows;
    cudaDataType b_type;
} Choices;

static cublasLtMatrixLayout_t layout(cudaDataType type, int rows, int cols, int leading) {
    cublasLtMatrixLayout_t result;
    SUCCEEDS(cublasLtMatrixLayoutCreate(&result, type, rows, cols, leading));
    return result;
}

static void multiply(Choices wrong) {
    float a[M * K], b[N * K], d[N * M];
    for (int i = 0; i < M * K; i++) a[i] = (float)(i * i % 7);
    for (int i = 0; i < N * K; i++) b[i] = (float)(i % 5 - 2);
    float *d_on_device = on_device(NULL, sizeof d);
    cublasLtMatrixLayout_t a_layout = layout(CUDA_R_32F, K, M, K + wrong.a_leading);
    cublasLtMatrixLayout_t b_layout = layout(wrong.b_type, K + wrong.b_rows, N, K);
    cublasLtMatrixLayout_t d_layout = layout(CUDA_R_32F, M, N, M);

    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t operation;
    cublasLtMatmulPreference_t preference;
    cublasLtMatmulHeuristicResult_t best;
    int found;
    SUCCEEDS(cublasLtCreate(&handle));
    SUCCEEDS(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    SUCCEEDS(cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA,
                                            &(int32_t){CUBLAS_OP_T}, sizeof(int32_t)));
    SUCCEEDS(cublasLtMatmulPreferenceCreate(&preference));
    SUCCEEDS(cublasLtMatmulAlgoGetHeuristic(handle, operation, a_layout, b_layout, d_layout,
                                            d_layout, preference, 1, &best, &found));
    SUCCEEDS(cublasLtMatmul(handle, operation, &(float){1},
                            (float *)on_device(a, sizeof a) + wrong.a_offset, a_layout,
                            on_device(b, sizeof b), b_layout, &(float){0}, d_on_device, d_layout,
                            d_on_device, d_layout, &best.algo, NULL, 0, NULL));

    download(d, d_on_device, sizeof d);
    for (int i = 0; i < N * M; i++) {
        for (int k = 0; k < K; k++) d[i] -= a[i % M * K + k] * b[i / M * K + k];
        REQUIRE(d[i] == 0);
    }
}

static void matmul_leading_dimension(bool planted) {
    multiply((Choices){.a_leading = -planted});
}

static void matmul_bounds(bool planted) {
    multiply((Choices){.a_leading = 4 * planted});
}

static void matmul_alignment(bool planted) {
    multiply((Choices){.a_offset = planted});
}

static void matmul_shapes(bool planted) {
    multiply((Choices){.b_rows = -planted});
}

static void matmul_types(bool planted) {
    multiply((Choices){.b_type = planted ? CUDA_R_16BF : CUDA_R_32F});
}

const Case cublaslt_cases[] = {
    CASE(matmul_leading_dimension, "the leading dimension of A is too small"),
    CASE(matmul_bounds, "out of bounds"),
    CASE(matmul_alignment, "A is misaligned"),
    CASE(matmul_shapes, "the shapes do not agree"),
    CASE(matmul_types, "this mix of types"),
    {0},
};
