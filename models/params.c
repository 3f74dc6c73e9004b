#include "models/params.h"

enum { SLOT_ALIGNMENT = 128 }; /* elements: 256 bytes of bf16, which cuBLASLt's best kernels want */

void params_add(ParamTable *table, Slot *slot, ParamKind kind, int64_t rows, int64_t cols,
                char *name) {
    if (!slot->rows) slot->offset = table->size;
    Param param = {name, kind, rows, cols, slot->offset + slot->rows * slot->cols};
    assert(round_up(param.offset, SLOT_ALIGNMENT) == table->size);
    vector_push(&table->params, param);
    table->size = round_up(param.offset + param_count(&param), SLOT_ALIGNMENT);

    slot->rows = param_is_vector(&param) ? 1 : slot->rows + rows;
    slot->cols = param_is_vector(&param) ? slot->cols + cols : cols;
}

void params_free(ParamTable *table) {
    for (size_t i = 0; i < table->params.count; i++) free(table->params.items[i].name);
    free(table->params.items);
}
