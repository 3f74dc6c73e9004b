/* Text, {{ }} and the {% %} tags. Each rule starts after its tag's name, and stops before the
 * closing '%}' of its last tag. */
#include "data/jinja/parser.h"

static Node *parse_statements(Parser *parser, const char *enders);

static void expect_tag_end(Parser *parser) {
    if (parser->at->kind != LEXEME_TAG_END) jinja_fail_expected(parser, "'%}'");
    advance(parser);
}

/* Reads up to the name of one of the tags in `enders`, of which the last closes the block. */
static Node *parse_body(Parser *parser, const Node *block, const char *enders) {
    takes(parser, ":");
    expect_tag_end(parser);
    nest(parser);
    Node *body = parse_statements(parser, enders);
    parser->nesting--;
    if (parser->at->kind == LEXEME_END)
        jinja_fail(parser->run, "the block on line %d lacks its %s", block->line,
                   strstr(enders, "end"));
    return body;
}

static Node *parse_last_body(Parser *parser, const Node *block, const char *ender) {
    Node *body = parse_body(parser, block, ender);
    advance(parser);
    return body;
}

/* Targets of assignment */

static Node *check_target(Parser *parser, Node *target) {
    if (target->kind != NODE_NAME && target->kind != NODE_TUPLE)
        jinja_fail(parser->run, "only names and tuples of names can be assigned to");
    for (Node *part = target->arguments; part; part = part->next) check_target(parser, part);
    return target;
}

static Node *parse_target(Parser *parser) {
    return check_target(parser, jinja_parse_primary(parser));
}

static Node *parse_name(Parser *parser) {
    if (parser->at->kind != LEXEME_NAME) jinja_fail_expected(parser, "a name");
    return parse_target(parser);
}

static Node *parse_set_target(Parser *parser) {
    Node *target = parse_target(parser);
    if (target->kind != NODE_NAME || !takes(parser, ".")) return target;
    target = new_node(parser, NODE_ATTRIBUTE, target);
    target->name = jinja_expect_name(parser);
    return target;
}

/* Tags */

static void parse_if(Parser *parser, Node *node) {
    for (const Node *first = node;; node = node->otherwise = new_node(parser, NODE_IF, NULL)) {
        node->test = jinja_parse_tuple(parser, jinja_parse_unconditional);
        node->body = parse_body(parser, first, "elif else endif");
        Str ender = advance(parser)->text;
        if (str_is(ender, "else")) node->otherwise = parse_last_body(parser, first, "endif");
        if (!str_is(ender, "elif")) return;
    }
}

static void parse_for(Parser *parser, Node *node) {
    node->target = jinja_parse_tuple(parser, parse_target);
    jinja_expect(parser, "in");
    node->left = jinja_parse_tuple(parser, jinja_parse_unconditional);
    if (takes(parser, "if")) node->test = jinja_parse_expression(parser);
    node->recursive = takes(parser, "recursive");
    node->body = parse_body(parser, node, "else endfor");
    if (str_is(advance(parser)->text, "else"))
        node->otherwise = parse_last_body(parser, node, "endfor");
}

static Node *parse_filter_chain(Parser *parser, Node *subject) {
    while (takes(parser, "|")) subject = jinja_parse_filter(parser, subject);
    return subject;
}

static void parse_set(Parser *parser, Node *node) {
    node->target = jinja_parse_tuple(parser, parse_set_target);
    if (takes(parser, "=")) {
        node->left = jinja_parse_tuple(parser, jinja_parse_expression);
        return;
    }
    node->kind = NODE_SET_BLOCK;
    node->left = parse_filter_chain(parser, new_node(parser, NODE_BLOCK_TEXT, NULL));
    node->body = parse_last_body(parser, node, "endset");
}

static void parse_filter_block(Parser *parser, Node *node) {
    Node *first = jinja_parse_filter(parser, new_node(parser, NODE_BLOCK_TEXT, NULL));
    node->left = parse_filter_chain(parser, first);
    node->body = parse_last_body(parser, node, "endfilter");
}

static void parse_with(Parser *parser, Node *node) {
    for (Node **tail = &node->arguments; parser->at->kind != LEXEME_TAG_END;) {
        if (node->arguments) jinja_expect(parser, ",");
        Node *set = new_node(parser, NODE_SET, NULL);
        set->target = jinja_parse_tuple(parser, parse_target);
        jinja_expect(parser, "=");
        set->left = jinja_parse_expression(parser);
        tail = append_node(tail, set);
    }
    node->body = parse_last_body(parser, node, "endwith");
}

static Node *parse_parameters(Parser *parser) {
    jinja_expect(parser, "(");
    Node *first = NULL, *last = NULL, **tail = &first;
    while (!takes(parser, ")")) {
        if (first) jinja_expect(parser, ",");
        Node *parameter = new_node(parser, NODE_SET, NULL);
        parameter->target = parse_name(parser);
        if (takes(parser, "=")) parameter->left = jinja_parse_expression(parser);
        if (last && last->left && !parameter->left)
            jinja_fail(parser->run, "parameters with defaults come last");
        tail = append_node(tail, last = parameter);
    }
    return first;
}

static void parse_macro(Parser *parser, Node *node) {
    node->target = parse_name(parser);
    node->name = node->target->name;
    node->arguments = parse_parameters(parser);
    node->body = parse_last_body(parser, node, "endmacro");
}

static void parse_call_block(Parser *parser, Node *node) {
    node->name = STR("caller");
    if (sees(parser, "(")) node->arguments = parse_parameters(parser);
    node->left = jinja_parse_expression(parser);
    if (node->left->kind != NODE_CALL) jinja_fail(parser->run, "a call block needs a call");
    node->body = parse_last_body(parser, node, "endcall");
}

static void parse_generation(Parser *parser, Node *node) {
    node->body = parse_last_body(parser, node, "endgeneration");
}

static const struct {
    const char *name;
    NodeKind kind;
    void (*parse)(Parser *parser, Node *node);
} tags[] = {
    {"if", NODE_IF, parse_if},
    {"for", NODE_FOR, parse_for},
    {"set", NODE_SET, parse_set},
    {"filter", NODE_FILTER_BLOCK, parse_filter_block},
    {"with", NODE_WITH, parse_with},
    {"macro", NODE_MACRO, parse_macro},
    {"call", NODE_CALL_BLOCK, parse_call_block},
    {"generation", NODE_GENERATION, parse_generation},
    {"break", NODE_BREAK, NULL},
    {"continue", NODE_CONTINUE, NULL},
};

static Node *parse_tag(Parser *parser) {
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        if (!sees(parser, tags[i].name)) continue;
        Node *node = new_node(parser, tags[i].kind, NULL);
        advance(parser);
        if (tags[i].parse) tags[i].parse(parser, node);
        expect_tag_end(parser);
        return node;
    }
    if (jinja_word_in(parser->at->text, "autoescape block extends from import include print"))
        jinja_unsupported(parser->run, "the tag '%.*s'", SHOWN(parser->at->text));
    jinja_fail(parser->run, "the tag '%.*s' is unknown or out of place", SHOWN(parser->at->text));
}

static Node *parse_print(Parser *parser, const Lexeme *first) {
    Node *node = new_node(parser, NODE_PRINT, NULL);
    if (first->kind == LEXEME_TEXT) {
        node->left = new_node(parser, NODE_LITERAL, NULL);
        node->left->value = string_value(first->text);
        return node;
    }
    node->left = jinja_parse_tuple(parser, jinja_parse_expression);
    if (parser->at->kind != LEXEME_PRINT_END) jinja_fail_expected(parser, "'}}'");
    advance(parser);
    return node;
}

static Node *parse_statements(Parser *parser, const char *enders) {
    Node *first = NULL, **tail = &first;
    while (parser->at->kind != LEXEME_END) {
        const Lexeme *start = advance(parser);
        bool is_tag = start->kind == LEXEME_TAG_START;
        if (is_tag && jinja_word_in(parser->at->text, enders)) break;
        tail = append_node(tail, is_tag ? parse_tag(parser) : parse_print(parser, start));
    }
    return first;
}

Node *jinja_parse(Run *run, Str source) {
    Parser parser = {.run = run, .at = jinja_lex(run, source)};
    return parse_statements(&parser, "");
}
