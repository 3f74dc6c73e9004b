/* Runs statements. All text goes straight to the output; a block whose text is wanted as a value
 * is cut from the output's end afterwards. */
#include "data/jinja/loop.h"
#include "data/jinja/render.h"

typedef enum { FLOW_ON, FLOW_BREAK, FLOW_CONTINUE } Flow;

static Flow execute(Render *render, Scope *scope, const Node *node);

/* Scopes */

static Value look_up_global(Render *render, Str name) {
    Json *json;
    if (json_object_object_get_ex(render->variables, jinja_c_string(render->run, name), &json))
        return py_from_json(render->run, json);
    const Builtin *function = jinja_find_builtin(jinja_globals, name);
    return function ? jinja_function(render->run, function, NONE) : undefined_value(name);
}

static Value first_value(Render *render, Scope *scope, const Symbol *symbol) {
    if (symbol->origin == FROM_OUTER) return *variable_at(scope, symbol->outer);
    if (symbol->origin != FROM_GLOBAL) return undefined_value(symbol->name);
    Value *global = &render->globals[symbol->global];
    if (global->kind == VALUE_ABSENT) *global = look_up_global(render, symbol->name);
    return *global;
}

static void reset_scope(Render *render, Scope *scope) {
    const Frame *frame = scope->frame;
    run_spend(render->run, frame->symbols.count / 4);
    for (size_t i = 0; i < frame->symbols.count; i++)
        scope->slots[i] = first_value(render, scope, &frame->symbols.items[i]);
}

static Scope *open_scope(Render *render, Scope *outer, const Frame *frame) {
    Scope *scope =
        jinja_alloc(render->run, 1, sizeof(Scope) + frame->symbols.count * sizeof(Value));
    scope->outer = outer;
    scope->frame = frame;
    reset_scope(render, scope);
    return scope;
}

static void assign(Run *run, Scope *scope, const Node *target, Value value) {
    if (target->kind == NODE_NAME) {
        *variable_at(scope, target->place) = value;
    } else if (target->kind == NODE_ATTRIBUTE) {
        Value object = *variable_at(scope, target->left->place);
        if (object.kind != VALUE_NAMESPACE) py_wrong_type(run, object, "a namespace to assign to");
        jinja_check_attribute_name(run, string_value(target->name));
        py_dict_set(run, object.attributes, string_value(target->name), value);
    } else {
        Value items = py_list(run, value);
        size_t count = 0;
        for (const Node *part = target->arguments; part; part = part->next, count++)
            if (count < items.length) assign(run, scope, part, items.items[count]);
        if (count != items.length)
            jinja_fail(run, "cannot unpack %u values into %zu names", items.length, count);
    }
}

/* Output */

static void write_text(Render *render, Str text) {
    Buffer *out = &render->out->text;
    if (out->length + text.length > JINJA_MAX_OUTPUT_BYTES)
        jinja_fail(render->run, "the template writes more than %zu MiB",
                   JINJA_MAX_OUTPUT_BYTES / MIB);
    buffer_append(out, text.bytes, text.length);
}

static size_t begin_capture(Render *render) {
    render->captures++;
    return render->out->text.length;
}

static Value end_capture(Render *render, size_t start) {
    Buffer *out = &render->out->text;
    Builder text = {.run = render->run};
    build(&text, (Str){buffer_text(out) + start, out->length - start});
    buffer_truncate(out, start);
    render->captures--;
    return string_value(built(&text));
}

static Value macro_value(Run *run, Scope *scope, const Node *node) {
    Macro *macro = jinja_alloc(run, 1, sizeof(Macro));
    *macro = (Macro){node, scope};
    return (Value){.kind = VALUE_MACRO, .macro = macro};
}

/* Loops */

/* The items of a for block that pass its test. */
typedef struct {
    Generator generator;
    Render *render;
    Scope *scope;
    const Node *node;
    Iterator source;
} Sieve;

static bool sieve_next(Run *run, Generator *generator, Value *item) {
    Sieve *sieve = (Sieve *)generator;
    while (py_next(run, &sieve->source, item)) {
        /* Jinja2 unpacks and packs again, so `loop.previtem` is a tuple. */
        assign(run, sieve->scope, sieve->node->target, *item);
        if (!py_truth(jinja_evaluate(sieve->render, sieve->scope, sieve->node->test))) continue;
        *item = jinja_evaluate(sieve->render, sieve->scope, sieve->node->target);
        return true;
    }
    return false;
}

static Value sieve_items(Render *render, Scope *outer, const Node *node, Value iterable) {
    Sieve *sieve = jinja_alloc(render->run, 1, sizeof(Sieve));
    *sieve = (Sieve){{sieve_next},
                     render,
                     open_scope(render, outer, node->test_frame),
                     node,
                     py_iterate(render->run, iterable)};
    return (Value){.kind = VALUE_GENERATOR, .generator = &sieve->generator};
}

static Flow run_loop(Render *render, Scope *outer, const Node *node, Value iterable,
                     int64_t depth0) {
    Run *run = render->run;
    Loop *loop =
        jinja_loop_start(run, node->test ? sieve_items(render, outer, node, iterable) : iterable);
    loop->depth0 = depth0;
    if (node->recursive) loop->recursion = macro_value(run, outer, node).macro;
    Scope *scope = open_scope(render, outer, node->frame);
    bool completed_a_pass = false; /* in Jinja2, one cut short does not keep `else` from running */
    for (Flow flow = FLOW_ON; flow != FLOW_BREAK && jinja_loop_advance(run, loop);) {
        run->line = node->line;
        if (loop->index0) reset_scope(render, scope);
        scope->slots[LOOP_SLOT] = (Value){.kind = VALUE_LOOP, .loop = loop};
        assign(run, scope, node->target, loop->current);
        flow = execute(render, scope, node->body);
        completed_a_pass |= flow == FLOW_ON;
    }
    if (completed_a_pass || !node->otherwise) return FLOW_ON;
    return execute(render, open_scope(render, outer, node->otherwise_frame), node->otherwise);
}

static void recurse(Render *render, const Loop *loop, Arguments arguments) {
    const Macro *block = loop->recursion;
    if (!block) jinja_fail(render->run, "only a loop marked 'recursive' can be called");
    if (arguments.positional.length != 1 || arguments.keywords.length)
        jinja_fail(render->run, "loop() takes one argument");
    run_loop(render, block->scope, block->node, arguments.positional.items[0], loop->depth0 + 1);
}

/* Macros */

static const Value *find_keyword(Run *run, Arguments arguments, Str name) {
    return py_dict_find(run, arguments.keywords, string_value(name));
}

/* Parameter i has slot i; the first `filled` were given by position. */
static void pass_keywords(Run *run, Scope *scope, const Node *macro, size_t filled, size_t count,
                          Value keywords) {
    EntryList others = {0};
    for (size_t i = 0; i < keywords.length; i++) {
        Entry keyword = keywords.entries[i];
        Str name = text_of(keyword.key);
        size_t slot = filled;
        while (slot < count && !str_equal(scope->frame->symbols.items[slot].name, name)) slot++;
        if (slot < count)
            scope->slots[slot] = keyword.value;
        else if (macro->caller_slot != NO_SLOT && str_is(name, "caller"))
            scope->slots[macro->caller_slot] = keyword.value;
        else if (macro->kwargs_slot != NO_SLOT)
            run_push(run, &others, keyword);
        else
            jinja_fail(run, "the macro %.*s does not take '%.*s' here", SHOWN(macro->name),
                       SHOWN(name));
    }
    if (macro->kwargs_slot != NO_SLOT) scope->slots[macro->kwargs_slot] = dict_value(&others);
}

static void run_macro(Render *render, const Macro *macro, Arguments arguments) {
    Run *run = render->run;
    const Node *node = macro->node;
    Scope *scope = open_scope(render, macro->scope, node->frame);
    Value positional = arguments.positional;
    size_t count = 0, filled = 0;
    for (const Node *parameter = node->arguments; parameter; parameter = parameter->next) count++;
    for (; filled < count && filled < positional.length; filled++)
        scope->slots[filled] = positional.items[filled];
    if (node->varargs_slot != NO_SLOT)
        scope->slots[node->varargs_slot] =
            py_slice(run, positional, int_value((int64_t)filled), NONE, NONE);
    else if (positional.length > count)
        jinja_fail(run, "the macro %.*s takes at most %zu arguments", SHOWN(node->name), count);
    pass_keywords(run, scope, node, filled, count, arguments.keywords);

    size_t slot = 0;
    for (const Node *parameter = node->arguments; parameter; parameter = parameter->next, slot++)
        if (slot >= filled && parameter->left &&
            !find_keyword(run, arguments, parameter->target->name))
            scope->slots[slot] = jinja_evaluate(render, scope, parameter->left);
    execute(render, scope, node->body);
}

/* Writes what a call gives, without the copy that capturing a macro's text would take. */
static void write_call(Render *render, Value callee, Arguments arguments) {
    if (callee.kind == VALUE_MACRO)
        run_macro(render, callee.macro, arguments);
    else if (callee.kind == VALUE_LOOP)
        recurse(render, callee.loop, arguments);
    else
        write_text(render, py_str(render->run, jinja_call(render, callee, arguments)));
}

Value jinja_call(Render *render, Value callee, Arguments arguments) {
    Run *run = render->run;
    if (callee.kind == VALUE_FUNCTION)
        return jinja_call_builtin(run, callee.function->builtin, callee.function->self, arguments);
    if (callee.kind == VALUE_UNDEFINED &&
        jinja_word_in(text_of(callee), "append extend insert remove pop update setdefault"))
        jinja_fail(run, "%.*s is not available: templates cannot change a list or dict in place",
                   SHOWN(text_of(callee)));
    if (callee.kind != VALUE_MACRO && callee.kind != VALUE_LOOP)
        py_wrong_type(run, callee, "something to call");
    size_t start = begin_capture(render);
    write_call(render, callee, arguments);
    return end_capture(render, start);
}

/* Statements */

static void print(Render *render, Scope *scope, const Node *expression, Value caller) {
    if (expression->kind != NODE_CALL) {
        write_text(render, py_str(render->run, jinja_evaluate(render, scope, expression)));
        return;
    }
    Value callee = jinja_evaluate(render, scope, expression->left);
    Arguments arguments = jinja_evaluate_arguments(render, scope, expression->arguments, caller);
    render->run->line = expression->line;
    write_call(render, callee, arguments);
}

static Flow run_text_block(Render *render, Scope *outer, const Node *node) {
    Scope *scope = open_scope(render, outer, node->frame);
    size_t start = begin_capture(render);
    Flow flow = execute(render, scope, node->body);
    render->block_text = end_capture(render, start);
    if (flow != FLOW_ON) return flow;
    Value value = jinja_evaluate(render, scope, node->left);
    if (node->target)
        assign(render->run, outer, node->target, value);
    else
        write_text(render, py_expect_string(render->run, value));
    return FLOW_ON;
}

static Flow run_with(Render *render, Scope *outer, const Node *node) {
    Scope *scope = open_scope(render, outer, node->frame);
    for (const Node *set = node->arguments; set; set = set->next)
        assign(render->run, scope, set->target, jinja_evaluate(render, outer, set->left));
    return execute(render, scope, node->body);
}

static void run_generation(Render *render, Scope *scope, const Node *node) {
    if (render->captures)
        jinja_unsupported(render->run, "a generation block whose text is stored or filtered");
    size_t start = render->out->text.length;
    Arguments none = {.positional.kind = VALUE_TUPLE, .keywords.kind = VALUE_DICT};
    run_macro(render, &(Macro){node, scope}, none);
    vector_push(&render->out->generated, (TextSpan){start, render->out->text.length});
}

static Flow execute_one(Render *render, Scope *scope, const Node *node) {
    Run *run = render->run;
    switch (node->kind) {
    case NODE_PRINT: print(render, scope, node->left, (Value){0}); return FLOW_ON;
    case NODE_IF:
        return execute(render, scope,
                       py_truth(jinja_evaluate(render, scope, node->test)) ? node->body
                                                                           : node->otherwise);
    case NODE_FOR:
        return run_loop(render, scope, node, jinja_evaluate(render, scope, node->left), 0);
    case NODE_SET:
        assign(run, scope, node->target, jinja_evaluate(render, scope, node->left));
        return FLOW_ON;
    case NODE_SET_BLOCK:
    case NODE_FILTER_BLOCK: return run_text_block(render, scope, node);
    case NODE_WITH: return run_with(render, scope, node);
    case NODE_MACRO:
        assign(run, scope, node->target, macro_value(run, scope, node));
        return FLOW_ON;
    case NODE_CALL_BLOCK:
        print(render, scope, node->left, macro_value(run, scope, node));
        return FLOW_ON;
    case NODE_GENERATION: run_generation(render, scope, node); return FLOW_ON;
    default: return node->kind == NODE_BREAK ? FLOW_BREAK : FLOW_CONTINUE;
    }
}

static Flow execute(Render *render, Scope *scope, const Node *node) {
    Flow flow = FLOW_ON;
    for (; node && flow == FLOW_ON; node = node->next) {
        render->run->line = node->line;
        run_enter(render->run);
        flow = execute_one(render, scope, node);
        run_leave(render->run);
    }
    return flow;
}

void jinja_execute(Render *render, const Program *program) {
    render->globals = jinja_alloc(render->run, program->globals.count, sizeof(Value));
    memset(render->globals, 0, program->globals.count * sizeof(Value));
    execute(render, open_scope(render, NULL, program->frame), program->body);
}
