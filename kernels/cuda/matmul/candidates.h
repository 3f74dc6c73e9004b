/* The kernels that can compute a product. */
#pragma once

#include "kernels/cuda/cuda_device.h"

C_LINKAGE_BEGIN

/* Queues the product, or returns false, having done nothing, if it is not one for this kernel. */
typedef bool MatmulLauncher(Device *dev, const Matmul *op);

typedef struct {
    const char *name; /* in the text of the choices, which checkpoints keep: never reuse one */
    MatmulLauncher *launch;
    /* Untuned, it is passed over for products with fewer outputs than this for each SM. */
    int64_t min_outputs_per_sm;
    bool vendor;
    bool slow_in_bf16; /* not worth timing against the tensor cores */
} MatmulCandidate;

/* In order of preference, up to an entry with no name. */
extern const MatmulCandidate matmul_candidates[];

MatmulLauncher matmul_vector, matmul_mma_128x256x64, matmul_mma_128x256x32, matmul_mma_128x128x32,
    matmul_mma_64x64x64, matmul_plain, matmul_cublaslt;

bool cublaslt_open(CudaDevice *cuda, Error *err);
void cublaslt_close(CudaDevice *cuda);
int cublaslt_version(void); /* 120103 for 12.1.3 */

C_LINKAGE_END
