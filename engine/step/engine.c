/* Activations are a stack. The forward pass pushes each unit's output and then whatever the unit
 * keeps; the backward pass pops them in reverse. With recomputation, what a unit keeps is popped at
 * once and pushed again just before its backward. */
#include "engine/step/engine.h"

typedef struct {
    Tensor in;
    size_t stack_top; /* before the unit took anything */
    void *acts;
    Tensor cache;
} UnitState;

/* What the host learns about a step, in pinned memory. */
typedef struct {
    AdamState adam;
    float scores[SCORE_COUNT];
} Report;

struct Engine {
    const Model *model;
    Layout layout;
    Collectives *collectives;
    Arena pools[POOL_COUNT];
    Store store;
    Staging staging;
    Ctx ctx;
    UnitState *units;
    Report *report;
};

/* ---- The walk ---- */

static void enter_unit(Engine *e, size_t u) {
    int tied_to = e->model->units.items[u].tied_to;
    e->ctx.own = store_weights(&e->store, u);
    e->ctx.tied = tied_to == NOT_TIED ? (Weights){0} : store_weights(&e->store, (size_t)tied_to);
    e->ctx.cache = e->units[u].cache;
}

static bool is_last(const Engine *e, size_t u) {
    return u + 1 == e->model->units.count;
}

static bool is_recomputed(const Engine *e, size_t u) {
    return e->layout.recompute && !is_last(e, u);
}

static Tensor take_residual_stream(Engine *e) {
    return ctx_tensor(&e->ctx, e->ctx.batch.tokens.cols, e->model->width);
}

static void forward_unit(Engine *e, size_t u, Tensor out) {
    const Unit *unit = &e->model->units.items[u];
    enter_unit(e, u);
    e->units[u].stack_top = e->ctx.arena->used;
    unit->kind->forward(&e->ctx, unit->layers, e->units[u].acts, out, e->units[u].in);
}

static void backward_unit(Engine *e, size_t u, Tensor d) {
    const Unit *unit = &e->model->units.items[u];
    if (is_recomputed(e, u)) forward_unit(e, u, (Tensor){0});
    enter_unit(e, u);
    unit->kind->backward(&e->ctx, unit->layers, e->units[u].acts, d, e->units[u].in);
    arena_release(e->ctx.arena, e->units[u].stack_top);
}

/* A tied tensor belongs to the earlier of its units, so it is reduced after its last use. */
static void reduce_unit(Engine *e, size_t u) {
    if (e->collectives) collectives_start_sum(e->collectives, store_weights(&e->store, u).grads);
}

static void train_pass(Engine *e, Batch batch, bool ends_step) {
    size_t bottom = e->ctx.arena->used, count = e->model->units.count;
    bool empty = batch.tokens.cols == 0; /* Such a rank still joins every reduction. */
    e->ctx.batch = batch;
    e->ctx.training = true;
    Tensor d = take_residual_stream(e), x = {0};

    for (size_t u = 0; u < count && !empty; u++) {
        e->units[u].in = x;
        x = is_last(e, u) ? (Tensor){0} : take_residual_stream(e);
        forward_unit(e, u, x);
        if (is_recomputed(e, u)) arena_release(e->ctx.arena, e->units[u].stack_top);
    }
    for (size_t u = count; u-- > 0;) {
        if (!empty) backward_unit(e, u, d);
        if (ends_step) reduce_unit(e, u);
    }
    arena_release(e->ctx.arena, bottom);
}

static void inference_pass(Engine *e, Batch batch) {
    size_t bottom = e->ctx.arena->used;
    e->ctx.batch = batch;
    e->ctx.training = false;
    Tensor streams[] = {take_residual_stream(e), take_residual_stream(e)};

    for (size_t u = 0; u < e->model->units.count; u++) {
        e->units[u].in = streams[u % 2];
        forward_unit(e, u, is_last(e, u) ? (Tensor){0} : streams[(u + 1) % 2]);
        arena_release(e->ctx.arena, e->units[u].stack_top);
    }
    arena_release(e->ctx.arena, bottom);
}

/* ---- Steps ---- */

static Batch stage(Engine *e, const Share *share, size_t index) {
    size_t first = index ? share->ends.items[index - 1] : 0,
           count = share->ends.items[index] - first;
    return staging_upload(&e->staging, count ? &share->sequences.items[first] : NULL, count);
}

static void clear_scores(Engine *e) {
    device_zero(e->ctx.dev, STREAM_COMPUTE, e->ctx.scores.data, tensor_bytes(e->ctx.scores));
}

static Scores await_scores(Engine *e) {
    device_copy(e->ctx.dev, STREAM_COMPUTE, e->report->scores, e->ctx.scores.data,
                sizeof e->report->scores);
    device_sync(e->ctx.dev);
    return (Scores){e->report->scores[SCORE_LOSS], e->report->scores[SCORE_CORRECT]};
}

void engine_accumulate(Engine *e, const Share *share, int64_t targets) {
    e->ctx.loss_scale = (float)(1.0 / (double)targets);
    clear_scores(e);
    for (size_t i = 0; i < share->ends.count; i++)
        train_pass(e, stage(e, share, i), i + 1 == share->ends.count);
    if (!e->collectives) return;
    collectives_start_sum(e->collectives, e->ctx.scores);
    collectives_finish(e->collectives);
}

StepResult engine_update(Engine *e, const AdamSettings *settings) {
    store_update(&e->store, settings);
    device_copy(e->ctx.dev, STREAM_COMPUTE, &e->report->adam, e->store.adam, sizeof(AdamState));
    Scores scores = await_scores(e);
    return (StepResult){scores, e->report->adam.grad_norm, e->report->adam.skip != 0};
}

Scores engine_score(Engine *e, const Share *share) {
    if (!share->sequences.count) return (Scores){0};
    clear_scores(e);
    for (size_t i = 0; i < share->ends.count; i++) inference_pass(e, stage(e, share, i));
    return await_scores(e);
}

void engine_predict(Engine *e, float *logits, const int32_t *ids, int32_t count, int32_t cached) {
    assert(e->layout.keeps_cache && count > 0 && cached + count <= e->layout.positions);
    for (size_t u = 0; cached == 0 && u < e->model->units.count; u++)
        device_zero(e->ctx.dev, STREAM_COMPUTE, e->units[u].cache.data,
                    tensor_bytes(e->units[u].cache));
    for (int32_t fed = 0, length; fed < count; fed += length) {
        length = (int32_t)min_i64(count - fed, e->layout.tokens);
        Sequence sequence = {.ids = ids + fed, .length = length, .cached = cached + fed};
        inference_pass(e, staging_upload(&e->staging, &sequence, 1));
    }
    device_copy(e->ctx.dev, STREAM_COMPUTE, logits, e->ctx.logits.data,
                tensor_bytes(e->ctx.logits));
    device_sync(e->ctx.dev);
}

/* ---- Memory ---- */

static MemoryKind kind_of(int pool) {
    return pool == POOL_PINNED ? MEMORY_PINNED : MEMORY_DEVICE;
}

static void lay_out(Engine *e) {
    const Model *model = e->model;
    const Layout *layout = &e->layout;
    Ctx *c = &e->ctx;
    store_init(&e->store, model, c->dev, layout, e->pools);
    staging_init(&e->staging, model, c->dev, layout, e->pools);
    e->report = arena_tensor(&e->pools[POOL_PINNED], DTYPE_U64, 1, sizeof(Report) / 8).data;

    c->scores = ctx_floats(c, 1, SCORE_COUNT);
    c->position_table = ctx_floats(c, layout->positions, model->position_width);
    if (layout->keeps_cache) c->logits = ctx_floats(c, 1, model->vocab_size);
    for (size_t u = 0; u < model->units.count; u++) {
        const Unit *unit = &model->units.items[u];
        e->units[u].acts = xcalloc(1, unit->kind->acts_size);
        if (layout->keeps_cache && unit->cache_width)
            e->units[u].cache = ctx_tensor(c, layout->positions, unit->cache_width);
    }
}

static Engine *assemble(const Model *model, const Layout *layout, Device *dev, MemoryUse use,
                        Error *err) {
    Engine *e = NEW(Engine);
    *e = (Engine){model, *layout, .units = NEW_ARRAY(UnitState, model->units.count)};
    e->ctx = (Ctx){.dev = dev,
                   .arena = &e->pools[POOL_ACTIVATIONS],
                   .dtype = layout->dtype,
                   .head_rows = layout->head_rows};
    for (int pool = 0; pool < POOL_COUNT; pool++) {
        if (device_arena(dev, kind_of(pool), use.bytes[pool], &e->pools[pool], err)) continue;
        engine_free(e);
        return NULL;
    }
    lay_out(e);
    return e;
}

static void dry_run(Engine *e, int64_t tokens) {
    Batch batch = staging_largest(&e->staging, tokens);
    if (e->layout.keeps_cache) batch.target_rows.cols = batch.targets.cols = 1;
    if (e->layout.trains) train_pass(e, batch, false);
    inference_pass(e, batch);
}

MemoryUse engine_measure(const Model *model, const Layout *layout, Products *products) {
    Error err;
    MemoryUse use = {0};
    Device *none = device_open(&(DeviceOptions){.kind = DEVICE_NONE}, &err);
    Engine *e = assemble(model, layout, none, use, &err);
    assert(e);
    e->ctx.products = products;
    dry_run(e, layout->tokens);
    for (int64_t tokens = layout->tokens / 2; products && tokens > 0; tokens /= 2)
        dry_run(e, tokens);
    for (int pool = 0; pool < POOL_COUNT; pool++) use.bytes[pool] = e->pools[pool].peak;
    engine_free(e);
    device_close(none);
    return use;
}

Engine *engine_create(const Model *model, const Layout *layout, Device *dev,
                      Collectives *collectives, Error *err) {
    Engine *e = assemble(model, layout, dev, engine_measure(model, layout, NULL), err);
    if (!e) return NULL;
    e->collectives = collectives;
    Tensor table = e->ctx.position_table;
    float *values = xmalloc(tensor_bytes(table));
    model->fill_positions(model, values, table.rows);
    device_copy(dev, STREAM_COMPUTE, table.data, values, tensor_bytes(table));
    free(values);
    return e;
}

void engine_free(Engine *e) {
    if (!e) return;
    device_sync(e->ctx.dev);
    staging_free(&e->staging);
    store_release(&e->store);
    for (size_t u = 0; u < e->model->units.count; u++) free(e->units[u].acts);
    for (int pool = 0; pool < POOL_COUNT; pool++)
        device_arena_free(e->ctx.dev, kind_of(pool), &e->pools[pool]);
    free(e->units);
    free(e);
}

Store *engine_store(Engine *e) {
    return &e->store;
}
