#include "engine/step/plan.h"

#include <inttypes.h>

#include "base/log.h"

enum {
    FEWEST_HEAD_ROWS = 256,
    /* A micro-batch reads and writes every gradient once. Below this size, that costs more than
     * recomputing the forward pass of a larger one. */
    FEWEST_TOKENS_BEFORE_RECOMPUTING = 512,
};

static size_t device_total(MemoryUse use) {
    return use.bytes[POOL_WEIGHTS] + use.bytes[POOL_GRADIENTS] + use.bytes[POOL_OPTIMIZER] +
           use.bytes[POOL_ACTIVATIONS];
}

bool plan_fits(const Model *model, const Layout *layout, size_t device_bytes) {
    return device_total(engine_measure(model, layout, NULL)) <= device_bytes;
}

/* Gives up the cheapest things first. On failure the layout is the smallest that was tried. */
static bool shrink_to_fit(Layout *layout, const Model *model, int64_t fewest_tokens, size_t bytes) {
    while (!plan_fits(model, layout, bytes)) {
        bool can_split = layout->tokens > fewest_tokens;
        if (layout->head_rows > FEWEST_HEAD_ROWS &&
            (!can_split || layout->head_rows > layout->tokens / 2))
            layout->head_rows /= 2;
        else if (can_split)
            layout->tokens = max_i64(layout->tokens / 2, fewest_tokens);
        else
            return false;
    }
    return true;
}

static bool refuse_too_large(const Model *model, Layout smallest, const PlanRequest *request,
                             Error *err) {
    size_t needed = device_total(engine_measure(model, &smallest, NULL));
    Buffer cure = {0};
    bool held_back = smallest.trains && !smallest.recompute;
    smallest.recompute = smallest.trains;
    if (held_back) buffer_puts(&cure, "allow gradient_checkpointing");
    int64_t longest = smallest.positions;
    while (smallest.positions > 1 && !plan_fits(model, &smallest, request->device_bytes)) {
        smallest.positions /= 2;
        smallest.tokens = min_i64(smallest.tokens, smallest.positions);
    }
    if (smallest.positions < longest)
        buffer_printf(&cure, "%sset max_seq_length to %" PRId64, held_back ? " and " : "",
                      smallest.positions);
    error_set(err, EXIT_BAD_INPUT, "the run needs %s for each rank, and %s is free: %s",
              pretty_bytes((double)needed).text, pretty_bytes((double)request->device_bytes).text,
              smallest.positions > 1 ? buffer_text(&cure)
                                     : "the model itself is too large for this device");
    buffer_free(&cure);
    return false;
}

bool plan_layout(Layout *layout, const Model *model, const PlanRequest *request, Error *err) {
    const Layout *wanted = &request->wanted;
    /* A sequence is never split, except into the cache. */
    int64_t fewest = wanted->keeps_cache ? 1 : wanted->positions;
    bool may_recompute = wanted->trains && request->recompute != SWITCH_OFF;

    *layout = *wanted;
    if (!may_recompute || request->recompute == SWITCH_AUTO) {
        int64_t floor = may_recompute ? max_i64(fewest, FEWEST_TOKENS_BEFORE_RECOMPUTING) : fewest;
        if (shrink_to_fit(layout, model, floor, request->device_bytes)) return true;
    }
    if (may_recompute) {
        *layout = *wanted;
        layout->recompute = true;
        if (shrink_to_fit(layout, model, fewest, request->device_bytes)) return true;
    }
    return refuse_too_large(model, *layout, request, err);
}

void plan_report(const Model *model, const Layout *layout) {
    MemoryUse use = engine_measure(model, layout, NULL);
    log_note("Memory: %s a rank (weights %s, gradients %s, optimiser %s, activations %s)",
             pretty_bytes((double)device_total(use)).text,
             pretty_bytes((double)use.bytes[POOL_WEIGHTS]).text,
             pretty_bytes((double)use.bytes[POOL_GRADIENTS]).text,
             pretty_bytes((double)use.bytes[POOL_OPTIMIZER]).text,
             pretty_bytes((double)use.bytes[POOL_ACTIVATIONS]).text);
    log_note("Micro-batches: up to %" PRId64 " tokens, %s recomputation", layout->tokens,
             layout->recompute ? "with" : "without");
}
