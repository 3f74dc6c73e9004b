#include "tests/cudasim/ptx/types.h"

static const struct {
    const char *name;
    Type type;
} types[] = {
    {"b32", {TYPE_BITS, 4}},     {"b64", {TYPE_BITS, 8}},     {"b16", {TYPE_BITS, 2}},
    {"b8", {TYPE_BITS, 1}},      {"u32", {TYPE_UNSIGNED, 4}}, {"u64", {TYPE_UNSIGNED, 8}},
    {"u16", {TYPE_UNSIGNED, 2}}, {"u8", {TYPE_UNSIGNED, 1}},  {"s32", {TYPE_SIGNED, 4}},
    {"s64", {TYPE_SIGNED, 8}},   {"s16", {TYPE_SIGNED, 2}},   {"s8", {TYPE_SIGNED, 1}},
    {"f32", {TYPE_FLOAT, 4}},    {"f64", {TYPE_FLOAT, 8}},    {"bf16", {TYPE_BF16, 2}},
    {"bf16x2", {TYPE_BF16, 4}},  {"f16", {TYPE_F16, 2}},      {"f16x2", {TYPE_F16, 4}},
    {"pred", {TYPE_PRED, 4}},
};

Type type_named(Token name) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (token_is(name, types[i].name)) return types[i].type;
    return (Type){TYPE_NONE, 0};
}

Declaration read_declaration(Lexer *lexer) {
    Declaration declared = {0};
    size_t count = 1;
    bool pointer = false; /* an alignment after .ptr is that of the target */
    while (lexer->token.text[0] == '.') {
        const Token word = lexer_take(lexer);
        const Type type = type_named((Token){word.text + 1, word.length - 1});
        if (type.kind != TYPE_NONE) declared.type = type;
        if (token_is(word, ".v2") || token_is(word, ".v4")) count = (size_t)(word.text[2] - '0');
        pointer |= strncmp(word.text, ".ptr", 4) == 0;
        const size_t alignment = lexer_at_literal(lexer) ? (size_t)lexer_integer(lexer) : 0;
        if (alignment && !pointer) declared.alignment = alignment;
    }
    if (declared.type.kind == TYPE_NONE) lexer_fault(lexer, "a known type");
    if (!declared.alignment) declared.alignment = declared.type.bytes * count;
    declared.name = lexer_take(lexer);
    while (lexer_accept(lexer, "[")) {
        count *= lexer_at_literal(lexer) ? (size_t)lexer_integer(lexer) : 0;
        lexer_expect(lexer, "]");
    }
    declared.bytes = declared.type.bytes * count;
    return declared;
}
