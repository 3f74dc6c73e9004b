/* Makes the choice for one product and one bucket of token counts: check, then time. */
#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "kernels/cuda/matmul/selector.h"
#include "kernels/cuda/matmul/trial.h"

/* Less work than this is over in about the time of a launch, and a timing would pick by noise. */
#define MIN_FLOPS_TO_TIME 0x1p27
/* With fewer tokens, reading the weights takes as long as multiplying this many would. */
enum { MEMORY_BOUND_TOKENS = 128 };

/* Candidates take turns, so that a clock that is still rising favours none. */
enum { MAX_ROUNDS = 3 };
#define SECONDS_FOR_MORE_ROUNDS 0.1

typedef struct {
    const MatmulCandidate *candidate;
    double seconds;
} Runner;

static int64_t padded_cols(Tensor t) {
    return round_up(t.cols, 8);
}

static size_t padded_bytes(Tensor t) {
    return (size_t)(t.rows * padded_cols(t)) * dtype_size(t.dtype) + 2 * (size_t)ARENA_ALIGNMENT;
}

static Tensor take_like(Arena *scratch, Tensor t, bool padded) {
    Tensor whole = arena_tensor(scratch, t.dtype, t.rows, padded ? padded_cols(t) : t.cols);
    return tensor_cols(whole, 0, t.cols);
}

/* Ragged rows are padded where there is room, as a caller who cares for speed pads them. */
static Matmul take_trial(Arena *scratch, const Matmul *op) {
    size_t wanted = padded_bytes(op->a) + padded_bytes(op->b) + padded_bytes(op->out) +
                    (op->bias.data ? padded_bytes(op->bias) : 0);
    bool padded = wanted <= scratch->capacity - scratch->used;
    Matmul trial = {.layout = op->layout};
    trial.a = take_like(scratch, op->a, padded);
    trial.b = take_like(scratch, op->b, padded);
    trial.out = take_like(scratch, op->out, padded);
    if (op->bias.data) trial.bias = take_like(scratch, op->bias, false);
    if (op->addend.data) trial.addend = trial.out;
    return trial;
}

/* Judges the run just queued, and drops the candidate if it went wrong. */
static bool passes(Device *dev, const MatmulCandidate *candidate, const Matmul *trial) {
    if (trial_output_is_right(dev, trial)) return true;
    MatmulSelector *selector = cuda_device(dev)->selector;
    selector->dropped[candidate - selector->candidates] = true;
    log_warning("the matmul kernel %s got %s wrong for %lld tokens on the %s, and will not be used",
                candidate->name, product_name(trial).text, (long long)product_tokens(trial),
                dev->info.name);
    return false;
}

static const MatmulCandidate *checked_default(Device *dev, const Matmul *trial) {
    const MatmulCandidate *candidate;
    do {
        trial_fill_output(dev, trial);
        candidate = selector_launch_default(dev, trial);
    } while (!passes(dev, candidate, trial));
    return candidate;
}

static int find_runners(Runner *runners, Device *dev, const Matmul *trial) {
    const MatmulSelector *selector = cuda_device(dev)->selector;
    int count = 0;
    for (const MatmulCandidate *candidate = selector->candidates; candidate->name; candidate++) {
        if (!selector_allows(selector, candidate)) continue;
        if (candidate->slow_in_bf16 && trial->a.dtype == DTYPE_BF16) continue;
        trial_fill_output(dev, trial);
        if (candidate->launch(dev, trial) && passes(dev, candidate, trial))
            runners[count++] = (Runner){candidate, INFINITY};
    }
    return count;
}

/* The untimed launch keeps the card busy while the host queues the timed one, as in a step. */
static double time_once(Device *dev, const MatmulCandidate *candidate, const Matmul *trial) {
    Event *start = event_create(dev), *end = event_create(dev);
    candidate->launch(dev, trial);
    event_record(dev, start, STREAM_COMPUTE);
    candidate->launch(dev, trial);
    event_record(dev, end, STREAM_COMPUTE);
    event_sync(dev, end);
    double seconds = event_seconds(dev, start, end);
    event_free(dev, start);
    event_free(dev, end);
    return seconds;
}

static const MatmulCandidate *fastest(Device *dev, const Matmul *trial) {
    Runner runners[MAX_CANDIDATES];
    int count = find_runners(runners, dev, trial);
    if (count == 0) return checked_default(dev, trial);

    double deadline = clock_seconds() + SECONDS_FOR_MORE_ROUNDS;
    for (int round = 0; round < MAX_ROUNDS && count > 1; round++) {
        for (Runner *runner = runners; runner < runners + count; runner++)
            runner->seconds = fmin(runner->seconds, time_once(dev, runner->candidate, trial));
        if (clock_seconds() > deadline) break;
    }
    int best = 0;
    for (int i = 1; i < count; i++)
        if (runners[i].seconds < runners[best].seconds) best = i;
    return runners[best].candidate;
}

static bool is_worth_timing(const Matmul *op) {
    double tokens = (double)product_tokens(op);
    double flops_per_token =
        2.0 * (double)tensor_count(op->out) * (double)matmul_depth(op) / tokens;
    return flops_per_token * fmax(tokens, MEMORY_BOUND_TOKENS) >= MIN_FLOPS_TO_TIME;
}

void cuda_matmul_tune(Device *dev, const Matmul *op, Arena *scratch) {
    MatmulSelector *selector = cuda_device(dev)->selector;
    ProductName product = product_name(op);
    const MatmulCandidate **choice =
        &selector_choices_for(selector, &product)->by_bucket[token_bucket(product_tokens(op))];
    if (*choice && selector_allows(selector, *choice)) return;

    size_t used = scratch->used;
    Matmul trial = take_trial(scratch, op);
    trial_fill_inputs(dev, &trial);
    bool timed = selector->source != KERNELS_VENDOR && is_worth_timing(op);
    *choice = timed ? fastest(dev, &trial) : checked_default(dev, &trial);
    CUDA_CHECK(cudaStreamSynchronize(cuda_stream(dev)));
    arena_release(scratch, used);
}
