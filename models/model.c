#include "models/model.h"

Unit *model_add_unit(Model *model, const UnitKind *kind, size_t layers_size) {
    vector_push(&model->units,
                (Unit){.kind = kind, .layers = xcalloc(1, layers_size), .tied_to = NOT_TIED});
    return &model->units.items[model->units.count - 1];
}

bool model_next_param(const Model *model, ParamRef *at) {
    for (; at->unit < model->units.count; at->unit++, at->param = NULL) {
        const ParamTable *table = &model->units.items[at->unit].table;
        size_t next = at->param ? (size_t)(at->param - table->params.items) + 1 : 0;
        if (next == table->params.count) continue;
        at->param = &table->params.items[next];
        return true;
    }
    return false;
}

int64_t model_parameters(const Model *model) {
    int64_t count = 0;
    for (ParamRef at = {0}; model_next_param(model, &at);) count += param_count(at.param);
    return count;
}

void model_free(Model *model) {
    if (!model) return;
    for (size_t i = 0; i < model->units.count; i++) {
        params_free(&model->units.items[i].table);
        free(model->units.items[i].layers);
    }
    free(model->units.items);
    json_object_put(model->config);
    free(model);
}
