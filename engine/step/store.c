#include "engine/step/store.h"

bool state_is_on_host(const Layout *layout, StateKind kind) {
    return layout->offload & (kind == STATE_GRAD ? OFFLOAD_GRADIENTS : OFFLOAD_OPTIMIZER);
}

Tensor state_range(Tensor state, StateKind kind, int64_t first, int64_t count) {
    if (!state.data) return state;
    return kind < STATE_M_SCALES ? tensor_cols(state, first, count)
                                 : tensor_cols(state, first / MOMENT_BLOCK, moment_blocks(count));
}

/* Host memory is cleared by the update, through its windows. */
static Tensor take_zeros(Rig *rig, Pool pool, DType dtype, int64_t count) {
    Tensor tensor = rig_take(rig, pool, dtype, count);
    if (!pool_is_on_host(pool)) rig_zero(rig, STREAM_COMPUTE, tensor);
    return tensor;
}

static Holding hold(Rig *rig, Bank bank, int64_t size) {
    const Layout *layout = &rig->layout;
    if (!size) return (Holding){0};
    int shards = bank == BANK_TRAINED || layout->stage == 3 ? layout->shard_ranks : 1;
    int64_t shard = round_up(ceil_div(size, shards), BANK_ALIGNMENT);
    int index = shards > 1 ? collectives_group(rig->collectives, GROUP_SHARDS)->index : 0;
    DType dtype = bank == BANK_NF4 ? DTYPE_U8 : layout->dtype;
    Holding holding = {shards, index * shard, .changed = true};
    if (layout->stage == 3) {
        holding.mine = take_zeros(rig, POOL_WEIGHTS, dtype, shard);
    } else {
        holding.whole = take_zeros(rig, POOL_WEIGHTS, dtype, shard * shards);
        holding.mine = tensor_cols(holding.whole, holding.own, shard);
    }
    return holding;
}

static void take_state(StoredUnit *unit, Rig *rig) {
    const Layout *layout = &rig->layout;
    const Holding *trained = &unit->banks[BANK_TRAINED];
    int64_t shard = trained->mine.cols, blocks = layout->small_moments ? moment_blocks(shard) : 0;
    bool whole_grads = layout->stage < 2;
    Pool pool = state_is_on_host(layout, STATE_GRAD) ? POOL_HOST_GRADIENTS : POOL_GRADIENTS;
    unit->grads = take_zeros(rig, pool, DTYPE_F32, whole_grads ? holding_size(trained) : shard);
    unit->state[STATE_GRAD] = tensor_cols(unit->grads, whole_grads ? trained->own : 0, shard);

    DType moments = layout->small_moments ? DTYPE_U8 : DTYPE_F32;
    pool = state_is_on_host(layout, STATE_M) ? POOL_HOST_OPTIMIZER : POOL_OPTIMIZER;
    unit->state[STATE_REMAINDER] =
        take_zeros(rig, pool, DTYPE_I16, layout->dtype == DTYPE_BF16 ? shard : 0);
    unit->state[STATE_M] = take_zeros(rig, pool, moments, shard);
    unit->state[STATE_V] = take_zeros(rig, pool, moments, shard);
    unit->state[STATE_M_SCALES] = take_zeros(rig, pool, DTYPE_F32, blocks);
    unit->state[STATE_V_SCALES] = take_zeros(rig, pool, DTYPE_F32, blocks);
}

void store_init(Store *store, Rig *rig) {
    *store = (Store){rig, NEW_ARRAY(StoredUnit, rig->model->units.count), NULL};
    for (size_t u = 0; u < rig->model->units.count; u++) {
        const int64_t *sizes = rig->model->units.items[u].table.sizes;
        for (Bank bank = 0; bank < BANK_COUNT; bank++)
            store->units[u].banks[bank] = hold(rig, bank, sizes[bank]);
        if (rig->layout.trains && sizes[BANK_TRAINED]) take_state(&store->units[u], rig);
    }
    if (rig->layout.trains)
        store->adam = take_zeros(rig, POOL_OPTIMIZER, DTYPE_U8, sizeof(AdamState)).data;
}

void store_release(Store *store) {
    free(store->units);
}
