#include "engine/step/fetch.h"

static bool uses_windows(const Fetch *f) {
    return f->store->rig->layout.stage == 3;
}

void fetch_init(Fetch *f, Store *store, Update *update) {
    Rig *rig = store->rig;
    size_t units = rig->model->units.count;
    *f = (Fetch){store, update, .ready = NEW_ARRAY(Event *, units)};
    for (size_t u = 0; u < units; u++) f->ready[u] = event_create(rig->dev);
    for (Bank bank = 0; uses_windows(f) && bank < BANK_COUNT; bank++) {
        int64_t *sizes = NEW_ARRAY(int64_t, units);
        for (size_t u = 0; u < units; u++) sizes[u] = holding_size(&store->units[u].banks[bank]);
        ring_init(&f->rings[bank], rig, 2, bank == BANK_NF4 ? DTYPE_U8 : rig->layout.dtype, sizes);
    }
}

void fetch_free(Fetch *f) {
    Rig *rig = f->store->rig;
    for (Bank bank = 0; bank < BANK_COUNT; bank++) ring_free(&f->rings[bank], rig);
    for (size_t u = 0; u < rig->model->units.count; u++) event_free(rig->dev, f->ready[u]);
    free(f->ready);
}

static Tensor whole_bank(const Fetch *f, size_t u, Bank bank) {
    const Holding *holding = &f->store->units[u].banks[bank];
    return uses_windows(f) && holding->mine.data ? ring_tensor(&f->rings[bank], u) : holding->whole;
}

static bool needs_gather(const Fetch *f, size_t u, Bank bank) {
    const Holding *holding = &f->store->units[u].banks[bank];
    if (!holding->mine.data) return false;
    return uses_windows(f) ? holding->changed || ring_window(&f->rings[bank], u)->unit != u
                           : holding->changed && holding->shards > 1;
}

void fetch_start(Fetch *f, size_t u) {
    Rig *rig = f->store->rig;
    bool is_due = f->update->pending[u];
    for (Bank bank = 0; bank < BANK_COUNT; bank++) is_due |= needs_gather(f, u, bank);
    if (!is_due) return;

    rig_follow(rig, STREAM_COMM, STREAM_COMPUTE); /* which has the window's last reader */
    update_unit(f->update, u);
    for (Bank bank = 0; bank < BANK_COUNT; bank++) {
        if (!needs_gather(f, u, bank)) continue;
        Holding *holding = &f->store->units[u].banks[bank];
        collectives_gather(rig->collectives, whole_bank(f, u, bank), holding->mine);
        holding->changed = false;
        if (uses_windows(f)) ring_window(&f->rings[bank], u)->unit = u;
    }
    event_record(rig->dev, f->ready[u], STREAM_COMM);
}

Weights fetch_await(Fetch *f, size_t u) {
    fetch_start(f, u);
    event_await(f->store->rig->dev, f->ready[u], STREAM_COMPUTE);
    Weights weights = {0};
    for (Bank bank = 0; bank < BANK_COUNT; bank++) weights.values[bank] = whole_bank(f, u, bank);
    return weights;
}
