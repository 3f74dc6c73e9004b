/* The lexer, with trim_blocks and lstrip_blocks on. */
#include "data/jinja/lexer.h"

#include "data/jinja/text.h"

typedef struct {
    Run *run;
    Str source;
    size_t at;
    VECTOR(Lexeme) lexemes;
} Lexer;

static char peek(const Lexer *lexer, size_t ahead) {
    return str_at(lexer->source, lexer->at + ahead);
}

static bool has_at(const Lexer *lexer, size_t at, const char *text) {
    return str_starts(str_from(lexer->source, at), str_of(text));
}

static size_t past_space(const Lexer *lexer, size_t at) {
    return lexer->source.length - py_strip_space(str_from(lexer->source, at), STRIP_LEFT).length;
}

static void move_to(Lexer *lexer, size_t at) {
    for (; lexer->at < at; lexer->at++) lexer->run->line += lexer->source.bytes[lexer->at] == '\n';
}

static void emit(Lexer *lexer, LexemeKind kind, size_t length, Value value) {
    Str text = str_part(lexer->source, lexer->at, lexer->at + length);
    run_push(lexer->run, &lexer->lexemes, (Lexeme){kind, lexer->run->line, text, value});
    move_to(lexer, lexer->at + length);
}

/* Literals */

/* The offset past digits that may have single underscores between them. */
static size_t past_digits(const Lexer *lexer, size_t ahead, const char *digits) {
    while (is_one_of(peek(lexer, ahead), digits))
        ahead += peek(lexer, ahead + 1) == '_' && is_one_of(peek(lexer, ahead + 2), digits) ? 2 : 1;
    return ahead;
}

static void lex_number(Lexer *lexer) {
    static const char decimal[] = "0123456789";
    size_t whole = past_digits(lexer, 0, decimal), length = whole;
    if (lexer->source.bytes[lexer->at - 1] != '.') { /* a.0.1 is two items */
        if (peek(lexer, length) == '.' && is_digit(peek(lexer, length + 1)))
            length = past_digits(lexer, length + 1, decimal);
        size_t exponent = length + 1 + is_one_of(peek(lexer, length + 1), "+-");
        if (is_one_of(peek(lexer, length), "eE") && is_digit(peek(lexer, exponent)))
            length = past_digits(lexer, exponent, decimal);
    }
    Value value = float_value(0);
    bool is_float = length > whole;
    if (length == 1 && peek(lexer, 0) == '0' && is_one_of(peek(lexer, 1), "bBoOxX")) {
        const char *digits = is_one_of(peek(lexer, 1), "xX") ? "0123456789abcdefABCDEF" : decimal;
        size_t first = peek(lexer, 2) == '_' ? 3 : 2;
        if (is_one_of(peek(lexer, first), digits)) length = past_digits(lexer, first, digits);
    }
    Str text = str_part(lexer->source, lexer->at, lexer->at + length);
    if (!(is_float ? py_parse_float(lexer->run, text, &value.real)
                   : py_parse_int(lexer->run, text, 0, &value)))
        jinja_fail(lexer->run, "'%.*s' is not a number", SHOWN(text));
    emit(lexer, LEXEME_LITERAL, length, value);
}

static int32_t take_hex(Run *run, Str body, size_t *at, int count) {
    int64_t c = 0;
    for (int i = 0; i < count; i++) {
        char digit = str_at(body, (*at)++);
        if (!is_one_of(digit, "0123456789abcdefABCDEF"))
            jinja_fail(run, "an escape needs %d hex digits", count);
        c = c * 16 + (is_digit(digit) ? digit - '0' : (digit | 0x20) - 'a' + 10);
    }
    if (c > 0x10ffff) jinja_fail(run, "an escape is past the last code point");
    if (c >= 0xd800 && c <= 0xdfff) jinja_unsupported(run, "an escaped surrogate");
    return (int32_t)c;
}

/* `*at` is just past the backslash. */
static void build_escape(Builder *out, Str body, size_t *at) {
    static const char names[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    int32_t c = py_next_char(body, at);
    if (c >= 0x80) { /* Jinja2 spells these out before it reads escapes */
        jinja_build_format(out, c < 0x100 ? "\\x%02x" : c < 0x10000 ? "\\u%04x" : "\\U%08x", c);
    } else if (is_one_of((char)c, names)) {
        build_byte(out, meanings[strchr(names, c) - names]);
    } else if (is_one_of((char)c, "xuU")) {
        py_build_char(out, take_hex(out->run, body, at, c == 'x' ? 2 : c == 'u' ? 4 : 8));
    } else if (c >= '0' && c <= '7') {
        c -= '0';
        for (int i = 0; i < 2 && is_one_of(str_at(body, *at), "01234567"); i++)
            c = c * 8 + body.bytes[(*at)++] - '0';
        py_build_char(out, c);
    } else if (c == 'N') {
        jinja_unsupported(out->run, "the escape \\N");
    } else if (c != '\n') {
        build(out, (Str){(char[]){'\\', (char)c}, 2});
    }
}

static void lex_string(Lexer *lexer) {
    Str rest = str_from(lexer->source, lexer->at);
    Builder out = {.run = lexer->run};
    size_t at = 1;
    while (at < rest.length && rest.bytes[at] != rest.bytes[0]) {
        char byte = rest.bytes[at++];
        if (byte == '\\' && at < rest.length)
            build_escape(&out, rest, &at);
        else
            build_byte(&out, byte);
    }
    if (at >= rest.length) jinja_fail(lexer->run, "a string has no closing quote");
    emit(lexer, LEXEME_LITERAL, at + 1, string_value(built(&out)));
}

/* Inside tags */

static size_t name_length(const Lexer *lexer) {
    Str rest = str_from(lexer->source, lexer->at);
    size_t length = 0;
    for (size_t next = 0; length < rest.length; length = next) {
        int32_t c = py_next_char(rest, &next);
        if (c != '_' && !py_is_alpha(c) && !(length && py_decimal_value(c) >= 0)) break;
    }
    return length;
}

static void lex_sign(Lexer *lexer, int *open_brackets) {
    Str rest = str_from(lexer->source, lexer->at);
    char sign = peek(lexer, 0);
    if (!is_one_of(sign, "+-*/%~[](){}=<>.:|,") && !str_starts(rest, STR("!=")))
        jinja_fail(lexer->run, "unexpected '%.*s'", (int)py_char_offset(rest, 1), rest.bytes);
    *open_brackets += is_one_of(sign, "([{") - is_one_of(sign, ")]}");
    if (*open_brackets < 0) jinja_fail(lexer->run, "unexpected '%c'", sign);
    bool doubled = (is_one_of(sign, "*/") && peek(lexer, 1) == sign) ||
                   (is_one_of(sign, "=!<>") && peek(lexer, 1) == '=');
    emit(lexer, LEXEME_SIGN, doubled ? 2 : 1, NONE);
}

/* Where text resumes if the end of a tag stands at `at`, or else 0. */
static size_t past_tag_end(const Lexer *lexer, size_t at, const char *end) {
    bool is_print = end[0] == '}';
    char mark = str_at(lexer->source, at);
    if (mark == '-' && has_at(lexer, at + 1, end)) return past_space(lexer, at + 3);
    if (mark == '+' && !is_print && has_at(lexer, at + 1, end)) return at + 3;
    if (!has_at(lexer, at, end)) return 0;
    return at + 2 + (!is_print && str_at(lexer->source, at + 2) == '\n');
}

static void lex_tag(Lexer *lexer, size_t start_length, bool is_print) {
    const char *end = is_print ? "}}" : "%}";
    int first_line = lexer->run->line, open_brackets = 0;
    emit(lexer, is_print ? LEXEME_PRINT_START : LEXEME_TAG_START, start_length, NONE);
    for (;;) {
        move_to(lexer, past_space(lexer, lexer->at));
        if (lexer->at == lexer->source.length)
            jinja_fail(lexer->run, "the tag on line %d lacks its '%s'", first_line, end);
        size_t after = open_brackets ? 0 : past_tag_end(lexer, lexer->at, end),
               name = name_length(lexer);
        if (after) {
            emit(lexer, is_print ? LEXEME_PRINT_END : LEXEME_TAG_END,
                 2 + is_one_of(peek(lexer, 0), "+-"), NONE);
            move_to(lexer, after);
            return;
        }
        if (name)
            emit(lexer, LEXEME_NAME, name, NONE);
        else if (is_digit(peek(lexer, 0)))
            lex_number(lexer);
        else if (is_one_of(peek(lexer, 0), "'\""))
            lex_string(lexer);
        else
            lex_sign(lexer, &open_brackets);
    }
}

/* Between tags */

static size_t tag_start_length(const Lexer *lexer, size_t tag) {
    return 2 + is_one_of(str_at(lexer->source, tag + 2), "+-");
}

/* Emits the text up to the tag that starts at `tag`, less the white space that the tag takes. */
static void lex_text(Lexer *lexer, size_t tag) {
    Str text = str_part(lexer->source, lexer->at, tag), bare = py_strip_space(text, STRIP_RIGHT);
    char kind = str_at(lexer->source, tag + 1), mark = str_at(lexer->source, tag + 2);
    if (mark == '-') {
        text = bare;
    } else if (mark != '+' && is_one_of(kind, "%#")) {
        size_t line = text.length;
        while (line > bare.length && text.bytes[line - 1] != '\n') line--;
        size_t start = lexer->at + line;
        if (start == 0 || lexer->source.bytes[start - 1] == '\n') text.length = line;
    }
    if (text.length) emit(lexer, LEXEME_TEXT, text.length, NONE);
    move_to(lexer, tag);
}

/* Where the tag's end must stand if the tag at `tag` holds just this word, or else 0. */
static size_t past_lone_word(const Lexer *lexer, size_t tag, const char *word) {
    size_t at = past_space(lexer, tag + tag_start_length(lexer, tag));
    return has_at(lexer, at, word) ? past_space(lexer, at + strlen(word)) : 0;
}

static bool lex_raw(Lexer *lexer) {
    size_t end = past_lone_word(lexer, lexer->at, "raw");
    if (!end || !(has_at(lexer, end, "%}") || has_at(lexer, end, "-%}"))) return false;
    move_to(lexer, has_at(lexer, end, "-") ? past_space(lexer, end + 3) : end + 2);
    for (size_t tag = lexer->at; (tag = py_find(lexer->source, STR("{%"), tag)) != NOT_FOUND;
         tag++) {
        end = past_lone_word(lexer, tag, "endraw");
        size_t after = end ? past_tag_end(lexer, end, "%}") : 0;
        if (!after) continue;
        lex_text(lexer, tag);
        move_to(lexer, after);
        return true;
    }
    jinja_fail(lexer->run, "raw lacks its endraw");
}

static void skip_comment(Lexer *lexer) {
    size_t start = lexer->at + tag_start_length(lexer, lexer->at);
    size_t end = py_find(lexer->source, STR("#}"), start);
    if (end == NOT_FOUND) jinja_fail(lexer->run, "a comment lacks its '#}'");
    if (end > start && is_one_of(lexer->source.bytes[end - 1], "+-")) end--;
    move_to(lexer, past_tag_end(lexer, end, "#}"));
}

static size_t find_tag(const Lexer *lexer) {
    size_t at = lexer->at;
    while (at < lexer->source.length &&
           !(lexer->source.bytes[at] == '{' && is_one_of(str_at(lexer->source, at + 1), "{%#")))
        at++;
    return at;
}

/* A copy whose lines end in LF, less the last line's end. */
static Str normalize_lines(Run *run, Str source) {
    Builder out = {.run = run};
    for (size_t i = 0; i < source.length; i++) {
        if (source.bytes[i] != '\r') build_byte(&out, source.bytes[i]);
        if (source.bytes[i] == '\r' && str_at(source, i + 1) != '\n') build_byte(&out, '\n');
    }
    if (str_ends(built(&out), STR("\n"))) out.length--;
    return built(&out);
}

static void check_encoding(Run *run, Str source) {
    for (size_t start = 0, end = 0; start < source.length; start = end) {
        int32_t c = py_next_char(source, &end);
        size_t expected = c < 0x80 ? 1 : c < 0x800 ? 2 : c < 0x10000 ? 3 : 4;
        if (end - start != expected ||
            (c == 0xfffd && !str_is(str_part(source, start, end), "\xef\xbf\xbd")))
            jinja_fail(run, "the text is not UTF-8; save the template in that encoding");
        run->line += c == '\n';
    }
    run->line = 1;
}

const Lexeme *jinja_lex(Run *run, Str source) {
    Lexer lexer = {.run = run, .source = normalize_lines(run, source)};
    check_encoding(run, lexer.source);
    for (;;) {
        lex_text(&lexer, find_tag(&lexer));
        char kind = peek(&lexer, 1);
        if (!kind) break;
        if (kind == '#')
            skip_comment(&lexer);
        else if (kind == '{' || !lex_raw(&lexer))
            lex_tag(&lexer, tag_start_length(&lexer, lexer.at), kind == '{');
    }
    emit(&lexer, LEXEME_END, 0, NONE);
    return lexer.lexemes.items;
}
