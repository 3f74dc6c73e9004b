/* What the parsers of statements and of expressions share. Both descend recursively. */
#pragma once

#include "data/jinja/lexer.h"
#include "data/jinja/syntax.h"

typedef struct {
    Run *run;
    const Lexeme *at;
    int nesting;
} Parser;

static inline const Lexeme *advance(Parser *parser) {
    const Lexeme *passed = parser->at;
    if (passed->kind != LEXEME_END) parser->at++;
    parser->run->line = parser->at->line;
    return passed;
}

/* Whether this name or sign comes next. */
static inline bool sees(const Parser *parser, const char *word) {
    return (parser->at->kind == LEXEME_NAME || parser->at->kind == LEXEME_SIGN) &&
           str_is(parser->at->text, word);
}

static inline bool takes(Parser *parser, const char *word) {
    return sees(parser, word) && advance(parser);
}

static inline Node *new_node(Parser *parser, NodeKind kind, Node *left) {
    Node *node = RUN_NEW(parser->run, Node);
    node->kind = kind;
    node->line = parser->at->line;
    node->left = left;
    return node;
}

/* Links `node` in at `tail`, and returns the new tail. */
static inline Node **append_node(Node **tail, Node *node) {
    *tail = node;
    return &node->next;
}

static inline void nest(Parser *parser) {
    if (++parser->nesting > JINJA_MAX_NESTING)
        jinja_fail(parser->run, "brackets or blocks nest more than %d deep", JINJA_MAX_NESTING);
}

NO_RETURN void jinja_fail_expected(Parser *parser, const char *wanted);
void jinja_expect(Parser *parser, const char *word);
Str jinja_expect_name(Parser *parser);

typedef Node *ParseRule(Parser *parser);
ParseRule jinja_parse_expression, jinja_parse_unconditional, jinja_parse_primary;
/* One element, or a tuple of several with commas between them. */
Node *jinja_parse_tuple(Parser *parser, ParseRule *element);
/* Reads `name(arguments)`, with any '|' before it already taken. */
Node *jinja_parse_filter(Parser *parser, Node *subject);
