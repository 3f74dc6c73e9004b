/* Evaluates expressions. */
#include "data/jinja/render.h"

static Value evaluate_array(Render *render, Scope *scope, const Node *first, ValueKind kind) {
    size_t count = 0;
    for (const Node *node = first; node; node = node->next) count++;
    Value *items = jinja_alloc(render->run, count, sizeof(Value)), *item = items;
    for (const Node *node = first; node; node = node->next)
        *item++ = jinja_evaluate(render, scope, node);
    return array_value(kind, items, count);
}

static Value evaluate_dict(Render *render, Scope *scope, const Node *first) {
    EntryList entries = {0};
    for (const Node *node = first; node; node = node->next->next) {
        Value key = jinja_evaluate(render, scope, node);
        py_dict_set(render->run, &entries, key, jinja_evaluate(render, scope, node->next));
    }
    return dict_value(&entries);
}

static void add_keyword(Run *run, EntryList *keywords, Value name, Value value) {
    Str text = py_expect_string(run, name);
    if (py_dict_find(run, dict_value(keywords), name))
        jinja_fail(run, "the argument '%.*s' is given twice", SHOWN(text));
    run_push(run, keywords, (Entry){name, value});
}

Arguments jinja_evaluate_arguments(Render *render, Scope *scope, const Node *first, Value caller) {
    Run *run = render->run;
    ValueList positional = {0};
    EntryList keywords = {0};
    for (const Node *node = first; node; node = node->next) {
        Value value = jinja_evaluate(render, scope, node->kind >= NODE_KEYWORD ? node->left : node);
        if (node->kind == NODE_KEYWORD) {
            add_keyword(run, &keywords, string_value(node->name), value);
        } else if (node->kind == NODE_SPREAD_KEYWORDS) {
            if (value.kind != VALUE_DICT) py_wrong_type(run, value, "a dict after '**'");
            for (size_t i = 0; i < value.length; i++)
                add_keyword(run, &keywords, value.entries[i].key, value.entries[i].value);
        } else if (node->kind == NODE_SPREAD) {
            value = py_list(run, value);
            for (size_t i = 0; i < value.length; i++) run_push(run, &positional, value.items[i]);
        } else {
            run_push(run, &positional, value);
        }
    }
    if (caller.kind != VALUE_ABSENT)
        add_keyword(run, &keywords, string_value(STR("caller")), caller);
    return (Arguments){array_value(VALUE_TUPLE, positional.items, positional.count),
                       dict_value(&keywords)};
}

/* A call, a filter or a test. */
static Value apply(Render *render, Scope *scope, const Node *node, Value left) {
    Arguments arguments = jinja_evaluate_arguments(render, scope, node->arguments, (Value){0});
    render->run->line = node->line;
    if (node->kind == NODE_CALL) return jinja_call(render, left, arguments);
    if (node->builtin) return jinja_call_builtin(render->run, node->builtin, left, arguments);
    if (node->kind == NODE_FILTER) jinja_fail_no_filter(render->run, node->name);
    jinja_fail_no_test(render->run, node->name);
}

static bool holds(Render *render, Scope *scope, const Node *operand, Value left) {
    for (; operand; operand = operand->next) {
        Value right = jinja_evaluate(render, scope, operand->left);
        if (!py_compare(render->run, operand->op, left, right)) return false;
        left = right;
    }
    return true;
}

static bool uses_variables(const Node *node) {
    for (; node; node = node->next) {
        if (node->kind == NODE_NAME) return true;
        for (size_t i = 0; i < COUNT_OF(node->children); i++)
            if (uses_variables(node->children[i])) return true;
    }
    return false;
}

static Value combine(Render *render, Scope *scope, const Node *node, Value left) {
    Run *run = render->run;
    Value right = jinja_evaluate(render, scope, node->right);
    run->line = node->line;
    if (node->kind == NODE_ITEM) return py_item(run, left, right);
    /* Jinja2 writes such a base into Python without brackets, which moves its sign outside. */
    if (node->op == OP_POWER && is_number(left) && py_expect_float(run, left) < 0 &&
        !uses_variables(node->left) && uses_variables(node->right))
        jinja_unsupported(run, "a negative constant to a variable power");
    return py_arithmetic(run, node->op, left, right);
}

/* The operations that begin by evaluating their left operand. */
static Value evaluate_operation(Render *render, Scope *scope, const Node *node) {
    Run *run = render->run;
    Value left = jinja_evaluate(render, scope, node->left);
    run->line = node->line;
    switch (node->kind) {
    case NODE_ATTRIBUTE: return py_attribute(run, left, node->name);
    case NODE_ITEM:
    case NODE_ARITHMETIC: return combine(render, scope, node, left);
    case NODE_SLICE: {
        const Value *bounds = evaluate_array(render, scope, node->arguments, VALUE_TUPLE).items;
        /* Jinja2 works out constants early, by a rule that makes such a slice undefined. */
        if (!py_can_slice(left, bounds) && !uses_variables(node))
            jinja_unsupported(run, "a slice of constants whose types do not fit");
        return py_slice(run, left, bounds[0], bounds[1], bounds[2]);
    }
    case NODE_NOT: return bool_value(!py_truth(left));
    case NODE_NEGATE: return py_negate(run, left);
    case NODE_POSITIVE: return py_positive(run, left);
    case NODE_AND: return py_truth(left) ? jinja_evaluate(render, scope, node->right) : left;
    case NODE_OR: return py_truth(left) ? left : jinja_evaluate(render, scope, node->right);
    case NODE_COMPARISON: return bool_value(holds(render, scope, node->arguments, left));
    default: return apply(render, scope, node, left);
    }
}

static Value evaluate_compound(Render *render, Scope *scope, const Node *node) {
    switch (node->kind) {
    case NODE_LIST: return evaluate_array(render, scope, node->arguments, VALUE_LIST);
    case NODE_TUPLE: return evaluate_array(render, scope, node->arguments, VALUE_TUPLE);
    case NODE_DICT: return evaluate_dict(render, scope, node->arguments);
    case NODE_BLOCK_TEXT: return render->block_text;
    case NODE_CONDITIONAL: {
        const Node *chosen =
            py_truth(jinja_evaluate(render, scope, node->test)) ? node->left : node->right;
        return chosen ? jinja_evaluate(render, scope, chosen) : undefined_value(STR("else"));
    }
    default: return evaluate_operation(render, scope, node);
    }
}

Value jinja_evaluate(Render *render, Scope *scope, const Node *expression) {
    if (expression->kind == NODE_LITERAL) return expression->value;
    if (expression->kind == NODE_NAME) return *variable_at(scope, expression->place);
    run_enter(render->run);
    Value value = evaluate_compound(render, scope, expression);
    run_leave(render->run);
    return value;
}
