/* Gives every name its slot, by Jinja's rules of scope.
 *
 * Loops, macros and with, set and filter blocks each open a frame; `if` does not. A name that is
 * set anywhere in a frame belongs to all of that frame, and starts as a copy of the outer variable,
 * so nothing that is set inside is seen outside. A frame's names are therefore all declared before
 * any use, or any inner frame, is bound. */
#include "data/jinja/syntax.h"

typedef struct {
    Run *run;
    Program *program;
    Frame *frame;
    bool conditional; /* under an `if` of this frame */
    bool can_break, in_for;
} Binder;

static int find_slot(Run *run, const Frame *frame, Str name) {
    run_spend(run, frame->symbols.count);
    for (size_t i = 0; i < frame->symbols.count; i++)
        if (str_equal(frame->symbols.items[i].name, name)) return (int)i;
    return NO_SLOT;
}

static Place find_place(const Binder *binder, Str name) {
    Place place = {0, NO_SLOT};
    for (const Frame *frame = binder->frame; frame; frame = frame->outer, place.hops++)
        if ((place.slot = find_slot(binder->run, frame, name)) != NO_SLOT) break;
    return place;
}

static int add_symbol(const Binder *binder, Str name, Origin origin, Place outer) {
    Symbol symbol = {name, origin, outer, 0};
    if (origin == FROM_GLOBAL) {
        if (str_is(name, "self")) jinja_unsupported(binder->run, "the name 'self'");
        Program *program = binder->program;
        run_spend(binder->run, program->globals.count);
        while (symbol.global < program->globals.count &&
               !str_equal(program->globals.items[symbol.global], name))
            symbol.global++;
        if (symbol.global == program->globals.count) run_push(binder->run, &program->globals, name);
    }
    run_push(binder->run, &binder->frame->symbols, symbol);
    return (int)binder->frame->symbols.count - 1;
}

static int add_argument(const Binder *binder, Str name) {
    return add_symbol(binder, name, FROM_ARGUMENT, (Place){0});
}

static void visit(const Binder *binder, const Node *node) {
    binder->run->line = node->line;
    run_enter(binder->run);
}

/* Declaring */

static void declare_reads(const Binder *binder, const Node *node) {
    for (; node; node = node->next) {
        visit(binder, node);
        if (node->kind == NODE_NAME && find_place(binder, node->name).slot == NO_SLOT)
            add_symbol(binder, node->name, FROM_GLOBAL, (Place){0});
        for (size_t i = 0; i < COUNT_OF(node->children); i++)
            declare_reads(binder, node->children[i]);
        run_leave(binder->run);
    }
}

static void declare_target(const Binder *binder, const Node *target, bool is_argument) {
    if (target->kind == NODE_ATTRIBUTE) declare_reads(binder, target->left);
    for (const Node *part = target->arguments; part; part = part->next)
        declare_target(binder, part, is_argument);
    if (target->kind != NODE_NAME) return;
    if (binder->in_for && str_is(target->name, "loop"))
        jinja_fail(binder->run, "'loop' cannot be assigned to inside a for block");
    Place place = find_place(binder, target->name);
    if (place.slot != NO_SLOT && place.hops == 0) return;
    Origin origin = is_argument             ? FROM_ARGUMENT
                    : place.slot != NO_SLOT ? FROM_OUTER
                    : binder->conditional   ? FROM_GLOBAL
                                            : FROM_NOTHING;
    add_symbol(binder, target->name, origin, place);
}

static void declare_statements(Binder binder, const Node *node) {
    for (; node; node = node->next) {
        visit(&binder, node);
        if (node->kind == NODE_IF) {
            Binder branch = binder;
            branch.conditional = true;
            declare_reads(&binder, node->test);
            declare_statements(branch, node->body);
            declare_statements(branch, node->otherwise);
        } else if (node->kind == NODE_WITH) {
            for (const Node *set = node->arguments; set; set = set->next)
                declare_reads(&binder, set->left);
        } else {
            if (node->kind != NODE_SET_BLOCK) declare_reads(&binder, node->left);
            if (node->target && node->kind != NODE_FOR)
                declare_target(&binder, node->target, false);
        }
        run_leave(binder.run);
    }
}

/* Binding */

/* As in Jinja2, an unknown filter or test under an `if` is an error only once it is reached. */
static void bind_expression(Binder binder, Node *node) {
    for (; node; node = node->next) {
        visit(&binder, node);
        if (node->kind == NODE_NAME) node->place = find_place(&binder, node->name);
        if (!node->builtin && !binder.conditional) {
            if (node->kind == NODE_FILTER) jinja_fail_no_filter(binder.run, node->name);
            if (node->kind == NODE_TEST) jinja_fail_no_test(binder.run, node->name);
        }
        Binder inner = binder;
        inner.conditional |= node->kind == NODE_CONDITIONAL;
        for (size_t i = 0; i < COUNT_OF(node->children); i++)
            bind_expression(inner, node->children[i]);
        run_leave(binder.run);
    }
}

static void bind_statements(Binder binder, Node *node);

static Binder open_frame(Binder outer, Frame **frame) {
    Binder inner = outer;
    inner.frame = *frame = RUN_NEW(outer.run, Frame);
    inner.frame->outer = outer.frame;
    inner.conditional = false;
    return inner;
}

static void bind_body(Binder binder, Node *body) {
    declare_statements(binder, body);
    bind_statements(binder, body);
}

static void bind_for(Binder outer, Node *node) {
    bind_expression(outer, node->left);
    outer.in_for = true;
    if (node->test) {
        /* The test has the target's slots too, so that one bound target serves both frames. */
        Binder test = open_frame(outer, &node->test_frame);
        add_argument(&test, STR(""));
        declare_target(&test, node->target, true);
        declare_reads(&test, node->test);
        bind_expression(test, node->test);
    }
    Binder body = open_frame(outer, &node->frame);
    body.can_break = true;
    add_argument(&body, STR("loop"));
    declare_target(&body, node->target, true);
    bind_expression(body, node->target);
    bind_body(body, node->body);

    outer.can_break &= !node->recursive;
    bind_body(open_frame(outer, &node->otherwise_frame), node->otherwise);
}

static void bind_text_block(Binder outer, Node *node) {
    Binder inner = open_frame(outer, &node->frame);
    declare_statements(inner, node->body);
    declare_reads(&inner, node->left);
    bind_statements(inner, node->body);
    bind_expression(inner, node->left);
    bind_expression(outer, node->target);
}

static void bind_with(Binder outer, Node *node) {
    Binder inner = open_frame(outer, &node->frame);
    for (Node *set = node->arguments; set; set = set->next) {
        bind_expression(outer, set->left);
        declare_target(&inner, set->target, true);
        bind_expression(inner, set->target);
    }
    bind_body(inner, node->body);
}

static bool mentions(const Binder *binder, const Node *node, Str name) {
    bool found = false;
    for (; node && !found; node = node->next) {
        visit(binder, node);
        found = node->kind == NODE_NAME && str_equal(node->name, name);
        for (size_t i = 0; !found && i < COUNT_OF(node->children); i++)
            found = mentions(binder, node->children[i], name);
        run_leave(binder->run);
    }
    return found;
}

/* A macro takes `caller`, `varargs` and `kwargs` only if its body mentions them. */
static int add_implicit_argument(const Binder *binder, const Node *macro, Str name) {
    bool wanted = find_slot(binder->run, binder->frame, name) == NO_SLOT &&
                  mentions(binder, macro->body, name);
    return wanted ? add_argument(binder, name) : NO_SLOT;
}

/* Parameters take the first slots, in order. */
static void bind_macro(Binder outer, Node *node) {
    bind_expression(outer, node->target);
    bind_expression(outer, node->left);
    Binder inner = open_frame(outer, &node->frame);
    inner.can_break = false;
    for (const Node *parameter = node->arguments; parameter; parameter = parameter->next) {
        Str name = parameter->target->name;
        if (find_slot(inner.run, inner.frame, name) != NO_SLOT)
            jinja_fail(inner.run, "two parameters are named '%.*s'", SHOWN(name));
        add_argument(&inner, name);
    }
    node->caller_slot = add_implicit_argument(&inner, node, STR("caller"));
    node->varargs_slot = add_implicit_argument(&inner, node, STR("varargs"));
    node->kwargs_slot = add_implicit_argument(&inner, node, STR("kwargs"));
    declare_reads(&inner, node->arguments);
    bind_body(inner, node->body);
    bind_expression(inner, node->arguments);
}

static void bind_statement(Binder binder, Node *node) {
    binder.program->has_generation |= node->kind == NODE_GENERATION;
    switch (node->kind) {
    case NODE_IF:
        binder.conditional = true;
        bind_expression(binder, node->test);
        bind_statements(binder, node->body);
        bind_statements(binder, node->otherwise);
        break;
    case NODE_FOR: bind_for(binder, node); break;
    case NODE_SET_BLOCK:
    case NODE_FILTER_BLOCK: bind_text_block(binder, node); break;
    case NODE_WITH: bind_with(binder, node); break;
    case NODE_MACRO:
    case NODE_CALL_BLOCK:
    case NODE_GENERATION: bind_macro(binder, node); break;
    case NODE_BREAK:
    case NODE_CONTINUE:
        if (!binder.can_break)
            jinja_fail(binder.run, "break and continue belong inside a for block");
        break;
    default: bind_expression(binder, node->left); bind_expression(binder, node->target);
    }
}

static void bind_statements(Binder binder, Node *node) {
    for (; node; node = node->next) {
        visit(&binder, node);
        bind_statement(binder, node);
        run_leave(binder.run);
    }
}

Program jinja_bind(Run *run, Node *body) {
    Program program = {.body = body};
    bind_body(open_frame((Binder){.run = run, .program = &program}, &program.frame), body);
    return program;
}
