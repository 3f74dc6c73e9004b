/* Expressions, from the tightest binding to the loosest. Jinja's precedence is not Python's: '~'
 * binds between '+' and '*', '**' groups to the left, and a sign binds tighter than both. */
#include <stdio.h>

#include "data/jinja/parser.h"

void jinja_fail_expected(Parser *parser, const char *wanted) {
    if (parser->at->kind == LEXEME_END)
        jinja_fail(parser->run, "expected %s, found the end of the template", wanted);
    jinja_fail(parser->run, "expected %s, found '%.*s'", wanted, SHOWN(parser->at->text));
}

void jinja_expect(Parser *parser, const char *word) {
    if (takes(parser, word)) return;
    char quoted[32];
    snprintf(quoted, sizeof quoted, "'%s'", word);
    jinja_fail_expected(parser, quoted);
}

Str jinja_expect_name(Parser *parser) {
    if (parser->at->kind != LEXEME_NAME) jinja_fail_expected(parser, "a name");
    return advance(parser)->text;
}

static Node *literal(Parser *parser, Value value) {
    Node *node = new_node(parser, NODE_LITERAL, NULL);
    node->value = value;
    return node;
}

static Node *nested(Parser *parser, ParseRule *rule) {
    nest(parser);
    Node *node = rule(parser);
    parser->nesting--;
    return node;
}

Node *jinja_parse_tuple(Parser *parser, ParseRule *element) {
    Node *first = nested(parser, element);
    if (!sees(parser, ",")) return first;
    Node *tuple = new_node(parser, NODE_TUPLE, NULL),
         **tail = append_node(&tuple->arguments, first);
    while (takes(parser, ",") && !sees(parser, ")") && parser->at->kind != LEXEME_TAG_END &&
           parser->at->kind != LEXEME_PRINT_END)
        tail = append_node(tail, nested(parser, element));
    return tuple;
}

/* Whether a list with commas goes on; if not, its closing bracket is taken. */
static bool has_more(Parser *parser, const Node *first, const char *close) {
    if (first && !sees(parser, close) && !takes(parser, ",")) jinja_expect(parser, close);
    return !takes(parser, close);
}

static Node *parse_collection(Parser *parser, NodeKind kind, const char *close) {
    Node *node = new_node(parser, kind, NULL), **tail = &node->arguments;
    while (has_more(parser, node->arguments, close)) {
        tail = append_node(tail, jinja_parse_expression(parser));
        if (kind != NODE_DICT) continue;
        jinja_expect(parser, ":");
        tail = append_node(tail, jinja_parse_expression(parser));
    }
    return node;
}

static Node *parse_literal(Parser *parser) {
    Node *node = literal(parser, parser->at->value);
    advance(parser);
    while (node->value.kind == VALUE_STRING && parser->at->value.kind == VALUE_STRING)
        node->value = py_arithmetic(parser->run, OP_ADD, node->value, advance(parser)->value);
    return node;
}

Node *jinja_parse_primary(Parser *parser) {
    if (parser->at->kind == LEXEME_LITERAL) return parse_literal(parser);
    if (takes(parser, "true") || takes(parser, "True")) return literal(parser, bool_value(true));
    if (takes(parser, "false") || takes(parser, "False")) return literal(parser, bool_value(false));
    if (takes(parser, "none") || takes(parser, "None")) return literal(parser, NONE);
    if (takes(parser, "[")) return parse_collection(parser, NODE_LIST, "]");
    if (takes(parser, "{")) return parse_collection(parser, NODE_DICT, "}");
    if (takes(parser, "(")) {
        Node *inner = sees(parser, ")") ? new_node(parser, NODE_TUPLE, NULL)
                                        : jinja_parse_tuple(parser, jinja_parse_expression);
        jinja_expect(parser, ")");
        return inner;
    }
    if (parser->at->kind != LEXEME_NAME) jinja_fail_expected(parser, "an expression");
    Node *node = new_node(parser, NODE_NAME, NULL);
    node->name = advance(parser)->text;
    return node;
}

static Node *parse_argument(Parser *parser) {
    bool named = parser->at->kind == LEXEME_NAME && parser->at[1].kind == LEXEME_SIGN &&
                 str_is(parser->at[1].text, "=");
    if (!named && !sees(parser, "*") && !sees(parser, "**")) return jinja_parse_expression(parser);
    Node *node = new_node(parser,
                          named               ? NODE_KEYWORD
                          : sees(parser, "*") ? NODE_SPREAD
                                              : NODE_SPREAD_KEYWORDS,
                          NULL);
    node->name = advance(parser)->text;
    if (named) advance(parser);
    node->left = jinja_parse_expression(parser);
    return node;
}

static bool is_positional(const Node *argument) {
    return argument->kind < NODE_KEYWORD;
}

/* Reads what follows a '('. */
static Node *parse_arguments(Parser *parser) {
    Node *first = NULL, *last = NULL, **tail = &first;
    while (has_more(parser, first, ")")) {
        Node *argument = parse_argument(parser);
        assert(argument);
        if (last && (last->kind == NODE_SPREAD_KEYWORDS ||
                     (is_positional(argument) && !is_positional(last))))
            jinja_fail(parser->run, "unnamed arguments come first, and '**' last");
        tail = append_node(tail, last = argument);
    }
    return first;
}

static Node *parse_call(Parser *parser, Node *callee) {
    Node *node = new_node(parser, NODE_CALL, callee);
    node->arguments = parse_arguments(parser);
    return node;
}

static Node *parse_slice_bound(Parser *parser) {
    return sees(parser, ":") || sees(parser, "]") ? literal(parser, NONE)
                                                  : jinja_parse_expression(parser);
}

static Node *parse_subscript(Parser *parser, Node *object) {
    Node *node = new_node(parser, NODE_ITEM, object);
    Node *first = sees(parser, "]") ? NULL : parse_slice_bound(parser);
    if (first && takes(parser, ":")) {
        node->kind = NODE_SLICE;
        Node **tail = append_node(append_node(&node->arguments, first), parse_slice_bound(parser));
        append_node(tail, takes(parser, ":") ? parse_slice_bound(parser) : literal(parser, NONE));
    } else {
        node->right = first;
    }
    if (!first || sees(parser, ",")) jinja_unsupported(parser->run, "a bare tuple as a subscript");
    jinja_expect(parser, "]");
    return node;
}

static Node *parse_attribute(Parser *parser, Node *object) {
    bool numbered = parser->at->value.kind == VALUE_INT;
    Node *node = new_node(parser, numbered ? NODE_ITEM : NODE_ATTRIBUTE, object);
    if (numbered)
        node->right = parse_literal(parser);
    else
        node->name = jinja_expect_name(parser);
    return node;
}

static Node *parse_postfix(Parser *parser, Node *node) {
    for (;;) {
        if (takes(parser, "."))
            node = parse_attribute(parser, node);
        else if (takes(parser, "["))
            node = parse_subscript(parser, node);
        else if (takes(parser, "("))
            node = parse_call(parser, node);
        else
            return node;
    }
}

static Str parse_dotted_name(Parser *parser) {
    Str name = jinja_expect_name(parser);
    while (takes(parser, "."))
        name = jinja_concat(parser->run, jinja_concat(parser->run, name, STR(".")),
                            jinja_expect_name(parser));
    return name;
}

Node *jinja_parse_filter(Parser *parser, Node *subject) {
    Node *node = new_node(parser, NODE_FILTER, subject);
    node->name = parse_dotted_name(parser);
    node->builtin = jinja_find_filter(node->name);
    if (takes(parser, "(")) node->arguments = parse_arguments(parser);
    return node;
}

/* A test's one argument may go without brackets, as in `n is divisibleby 3`. */
static bool sees_bare_argument(const Parser *parser) {
    if (parser->at->kind == LEXEME_NAME) return !jinja_word_in(parser->at->text, "else or and");
    return parser->at->kind == LEXEME_LITERAL || sees(parser, "[") || sees(parser, "{");
}

static Node *parse_test(Parser *parser, Node *subject) {
    bool negated = takes(parser, "not");
    Node *node = new_node(parser, NODE_TEST, subject);
    node->name = parse_dotted_name(parser);
    node->builtin = jinja_find_builtin(jinja_tests, node->name);
    if (sees(parser, "is")) jinja_fail(parser->run, "tests cannot be chained with 'is'");
    if (takes(parser, "("))
        node->arguments = parse_arguments(parser);
    else if (sees_bare_argument(parser))
        node->arguments = parse_postfix(parser, jinja_parse_primary(parser));
    return negated ? new_node(parser, NODE_NOT, node) : node;
}

static Node *parse_signed(Parser *parser) {
    if (!sees(parser, "-") && !sees(parser, "+"))
        return parse_postfix(parser, jinja_parse_primary(parser));
    NodeKind kind = str_is(advance(parser)->text, "-") ? NODE_NEGATE : NODE_POSITIVE;
    return new_node(parser, kind, nested(parser, parse_signed));
}

static Node *parse_filtered(Parser *parser) {
    Node *node = parse_signed(parser);
    for (;;) {
        if (takes(parser, "|"))
            node = jinja_parse_filter(parser, node);
        else if (takes(parser, "is"))
            node = parse_test(parser, node);
        else if (takes(parser, "("))
            node = parse_call(parser, node);
        else
            return node;
    }
}

static bool takes_operator(Parser *parser, Operator first, Operator last, Operator *op) {
    for (*op = first; *op <= last; ++*op)
        if (takes(parser, py_operator_signs[*op])) return true;
    return false;
}

static Node *parse_arithmetic(Parser *parser, size_t level) {
    static const struct {
        Operator first, last;
    } levels[] = {{OP_ADD, OP_SUBTRACT},
                  {OP_CONCAT, OP_CONCAT},
                  {OP_MULTIPLY, OP_MODULO},
                  {OP_POWER, OP_POWER}};
    if (level == COUNT_OF(levels)) return parse_filtered(parser);
    Node *node = parse_arithmetic(parser, level + 1);
    for (Operator op; takes_operator(parser, levels[level].first, levels[level].last, &op);) {
        node = new_node(parser, NODE_ARITHMETIC, node);
        node->op = op;
        node->right = parse_arithmetic(parser, level + 1);
    }
    return node;
}

static bool takes_comparison(Parser *parser, Operator *op) {
    if (takes_operator(parser, OP_EQUAL, OP_IN, op)) return true;
    if (!takes(parser, "not")) return false;
    jinja_expect(parser, "in");
    *op = OP_NOT_IN;
    return true;
}

static Node *parse_comparison(Parser *parser) {
    Node *first = parse_arithmetic(parser, 0), *operands = NULL, **tail = &operands;
    for (Operator op; takes_comparison(parser, &op);) {
        Node *operand = new_node(parser, NODE_OPERAND, parse_arithmetic(parser, 0));
        operand->op = op;
        tail = append_node(tail, operand);
    }
    if (!operands) return first;
    Node *node = new_node(parser, NODE_COMPARISON, first);
    node->arguments = operands;
    return node;
}

static Node *parse_not(Parser *parser) {
    return takes(parser, "not") ? new_node(parser, NODE_NOT, nested(parser, parse_not))
                                : parse_comparison(parser);
}

static Node *parse_logical(Parser *parser, const char *word, NodeKind kind, ParseRule *operand) {
    Node *node = operand(parser);
    while (takes(parser, word)) {
        node = new_node(parser, kind, node);
        node->right = operand(parser);
    }
    return node;
}

static Node *parse_and(Parser *parser) {
    return parse_logical(parser, "and", NODE_AND, parse_not);
}

Node *jinja_parse_unconditional(Parser *parser) {
    return parse_logical(parser, "or", NODE_OR, parse_and);
}

Node *jinja_parse_expression(Parser *parser) {
    nest(parser);
    Node *node = jinja_parse_unconditional(parser);
    while (takes(parser, "if")) {
        node = new_node(parser, NODE_CONDITIONAL, node);
        node->test = jinja_parse_unconditional(parser);
        if (takes(parser, "else")) node->right = jinja_parse_expression(parser);
    }
    parser->nesting--;
    return node;
}
