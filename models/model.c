#include "models/model.h"

Unit *model_add_unit(Model *model, const UnitKind *kind, size_t layers_size) {
    vector_push(&model->units, (Unit){.kind = kind,
                                      .layers = xcalloc(1, layers_size),
                                      .table = {.adaptation = model->adaptation},
                                      .output = {ROWS_TOKENS, model->width},
                                      .tied_to = NOT_TIED});
    return &model->units.items[model->units.count - 1];
}

static bool next_in_tables(const Model *model, ParamRef *at, size_t tables) {
    for (; at->unit < tables; at->unit++, at->param = NULL) {
        const ParamTable *table =
            at->unit < model->units.count ? &model->units.items[at->unit].table : &model->spare;
        size_t next = at->param ? (size_t)(at->param - table->params.items) + 1 : 0;
        if (next == table->params.count) continue;
        at->param = &table->params.items[next];
        return true;
    }
    return false;
}

bool model_next_param(const Model *model, ParamRef *at) {
    return next_in_tables(model, at, model->units.count);
}

bool model_next_stored(const Model *model, ParamRef *at) {
    return next_in_tables(model, at, model->units.count + 1);
}

int64_t model_parameters(const Model *model) {
    int64_t count = 0;
    for (ParamRef at = {0}; model_next_stored(model, &at);)
        if (!param_is_adapter(at.param)) count += param_count(at.param);
    return count;
}

int64_t model_trained_parameters(const Model *model) {
    int64_t count = 0;
    for (ParamRef at = {0}; model_next_param(model, &at);)
        if (at.param->bank == BANK_TRAINED) count += param_count(at.param);
    return count;
}

size_t model_first_trained_unit(const Model *model) {
    size_t u = 0;
    while (u < model->units.count && !model->units.items[u].table.sizes[BANK_TRAINED]) u++;
    return u;
}

bool model_unit_is_lent(const Model *model, size_t unit) {
    for (size_t u = unit + 1; u < model->units.count; u++)
        if (model->units.items[u].tied_to == (int)unit) return true;
    return false;
}

void model_free(Model *model) {
    if (!model) return;
    for (size_t i = 0; i < model->units.count; i++) {
        params_free(&model->units.items[i].table);
        free(model->units.items[i].layers);
    }
    free(model->units.items);
    params_free(&model->spare);
    json_object_put(model->config);
    free(model);
}
