/* Which candidate runs which product.
 *
 * A step's token count varies, so a product is known by its other two sizes and has a choice for
 * each bucket of token counts. Bucket b holds the counts above 2^(b-1), up to 2^b. */
#pragma once

#include "base/alloc.h"
#include "kernels/cuda/matmul/candidates.h"

enum { BUCKETS = 32, MAX_CANDIDATES = 16 };

typedef struct {
    char text[96]; /* "NT Tx6144x4096 bf16 +bias": the layout, then M x N x K with T for tokens */
} ProductName;

typedef struct {
    ProductName product;
    const MatmulCandidate *by_bucket[BUCKETS]; /* NULL where none was made */
} Choices;

struct MatmulSelector {
    const MatmulCandidate *candidates;
    KernelSource source;
    bool dropped[MAX_CANDIDATES]; /* gave a wrong result, and never runs again */
    VECTOR(Choices) products;
};

MatmulSelector *selector_create(const MatmulCandidate *candidates, KernelSource source);
void selector_free(MatmulSelector *selector);

ProductName product_name(const Matmul *op);
int64_t product_tokens(const Matmul *op);
int token_bucket(int64_t tokens);

/* Adds the product if it is new. The pointer lasts until the next one is added. */
Choices *selector_choices_for(MatmulSelector *selector, const ProductName *product);
bool selector_allows(const MatmulSelector *selector, const MatmulCandidate *candidate);

/* Queues the product on the most preferred candidate that takes it, and says which. */
const MatmulCandidate *selector_launch_default(Device *dev, const Matmul *op);
