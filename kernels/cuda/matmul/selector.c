#include "kernels/cuda/matmul/selector.h"

#include <stdio.h>
#include <string.h>

MatmulSelector *selector_create(const MatmulCandidate *candidates, KernelSource source) {
    for (int i = 0; candidates[i].name; i++) assert(i < MAX_CANDIDATES);
    MatmulSelector *selector = NEW(MatmulSelector);
    selector->candidates = candidates;
    selector->source = source;
    return selector;
}

void selector_free(MatmulSelector *selector) {
    if (selector) free(selector->products.items);
    free(selector);
}

ProductName product_name(const Matmul *op) {
    long long m = op->out.rows, n = op->out.cols, k = matmul_depth(op);
    const char *dtypes = op->a.dtype == DTYPE_F32     ? "f32"
                         : op->out.dtype == DTYPE_F32 ? "bf16>f32"
                                                      : "bf16";
    const char *bias = op->bias.data ? " +bias" : "", *addend = op->addend.data ? " +addend" : "";
    ProductName name;
    if (op->layout == MATMUL_TN)
        snprintf(name.text, sizeof name.text, "TN %lldx%lldxT %s%s%s", m, n, dtypes, bias, addend);
    else
        snprintf(name.text, sizeof name.text, "%s Tx%lldx%lld %s%s%s",
                 op->layout == MATMUL_NT ? "NT" : "NN", n, k, dtypes, bias, addend);
    return name;
}

/* In every layout, a has a row for each token. */
int64_t product_tokens(const Matmul *op) {
    return op->a.rows;
}

int token_bucket(int64_t tokens) {
    int bucket = 0;
    while (bucket < BUCKETS - 1 && (int64_t)1 << bucket < tokens) bucket++;
    return bucket;
}

static Choices *find_choices(const MatmulSelector *selector, const ProductName *product) {
    for (size_t i = 0; i < selector->products.count; i++)
        if (!strcmp(selector->products.items[i].product.text, product->text))
            return &selector->products.items[i];
    return NULL;
}

Choices *selector_choices_for(MatmulSelector *selector, const ProductName *product) {
    Choices *known = find_choices(selector, product);
    if (known) return known;
    vector_push(&selector->products, (Choices){.product = *product});
    return &selector->products.items[selector->products.count - 1];
}

bool selector_allows(const MatmulSelector *selector, const MatmulCandidate *candidate) {
    return !selector->dropped[candidate - selector->candidates] &&
           !(candidate->vendor && selector->source == KERNELS_OWN);
}

static const MatmulCandidate *launch_first(Device *dev, const Matmul *op, bool vendor_only) {
    const CudaDevice *cuda = cuda_device(dev);
    int64_t outputs_per_sm = tensor_count(op->out) / cuda->sm_count;
    for (const MatmulCandidate *candidate = cuda->selector->candidates; candidate->name;
         candidate++)
        if ((candidate->vendor || !vendor_only) && selector_allows(cuda->selector, candidate) &&
            outputs_per_sm >= candidate->min_outputs_per_sm && candidate->launch(dev, op))
            return candidate;
    return NULL;
}

const MatmulCandidate *selector_launch_default(Device *dev, const Matmul *op) {
    const MatmulCandidate *launched = NULL;
    if (cuda_device(dev)->selector->source == KERNELS_VENDOR)
        launched = launch_first(dev, op, true);
    if (!launched) launched = launch_first(dev, op, false);
    if (!launched)
        fatal("no kernel computes the product %s correctly on the %s. The card or its driver may "
              "be faulty: try another node",
              product_name(op).text, dev->info.name);
    return launched;
}

void cuda_matmul(Device *dev, const Matmul *op) {
    const MatmulSelector *selector = cuda_device(dev)->selector;
    ProductName product = product_name(op);
    const Choices *choices = find_choices(selector, &product);
    const MatmulCandidate *chosen =
        choices ? choices->by_bucket[token_bucket(product_tokens(op))] : NULL;
    if (!chosen || !selector_allows(selector, chosen) || !chosen->launch(dev, op))
        selector_launch_default(dev, op);
}
