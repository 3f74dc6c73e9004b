#include "data/robot/config/python_lexer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "data/tokenizer/unicode.h"

static bool is_name_part(char c) {
    return isalnum((unsigned char)c) || c == '_' || (unsigned char)c >= 0x80;
}

static size_t line_end_length(const char *at) {
    return *at == '\n' ? 1 : *at != '\r' ? 0 : at[1] == '\n' ? 2 : 1;
}

static bool skip_line_end(PythonLexer *lexer) {
    size_t length = line_end_length(lexer->at);
    lexer->at += length;
    lexer->line += length > 0;
    return length > 0;
}

static void skip_space(PythonLexer *lexer) {
    for (;;) {
        lexer->at += strspn(lexer->at, " \t\f");
        if (*lexer->at == '#') lexer->at += strcspn(lexer->at, "\r\n");
        bool continued = *lexer->at == '\\' && line_end_length(lexer->at + 1);
        lexer->at += continued;
        if (!(continued || lexer->open_brackets) || !skip_line_end(lexer)) return;
    }
}

static bool read_code_point(PythonLexer *lexer, size_t digits, Error *err) {
    char hex[9] = "", encoded[4];
    if (strspn(lexer->at, "0123456789abcdefABCDEF") >= digits) memcpy(hex, lexer->at, digits);
    unsigned long point = strtoul(hex, NULL, 16);
    if (point == 0 || point > 0x10ffff || (point >= 0xd800 && point < 0xe000))
        return refuse(err, "a string has an escape that is no character");
    buffer_append(&lexer->text, encoded, utf8_write((uint32_t)point, encoded));
    lexer->at += digits;
    return true;
}

/* After the backslash. As in Python, one that starts no escape stays. */
static bool read_escape(PythonLexer *lexer, Error *err) {
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    char c = *lexer->at;
    if (!c || skip_line_end(lexer)) return true;
    if (c == 'N' || (c >= '0' && c <= '7'))
        return refuse(err, "the escape \\%c is not read: write the character itself", c);
    lexer->at++;
    if (strchr("xuU", c)) return read_code_point(lexer, c == 'x' ? 2 : c == 'u' ? 4 : 8, err);
    const char *letter = strchr(letters, c);
    if (!letter) buffer_putc(&lexer->text, '\\');
    buffer_putc(&lexer->text, letter ? meanings[letter - letters] : c);
    return true;
}

static bool read_string(PythonLexer *lexer, bool raw, Error *err) {
    const char *opening = lexer->at;
    size_t quotes = opening[1] == *opening && opening[2] == *opening ? 3 : 1;
    lexer->token = PYTHON_STRING;
    lexer->at += quotes;
    while (strncmp(lexer->at, opening, quotes) != 0) {
        if (!*lexer->at || (quotes == 1 && line_end_length(lexer->at)))
            return refuse(err, "a string is not closed");
        if (*lexer->at == '\\' && !raw) {
            lexer->at++;
            if (!read_escape(lexer, err)) return false;
            continue;
        }
        if (*lexer->at == '\\' && lexer->at[1]) buffer_putc(&lexer->text, *lexer->at++);
        buffer_putc(&lexer->text, skip_line_end(lexer) ? '\n' : *lexer->at++);
    }
    lexer->at += quotes;
    return true;
}

static void read_number(PythonLexer *lexer) {
    lexer->token = PYTHON_NUMBER;
    for (char last = 0;; last = *lexer->at++) {
        char c = *lexer->at;
        bool signs_exponent = (c == '-' || c == '+') && (last == 'e' || last == 'E');
        if (!is_name_part(c) && c != '.' && !signs_exponent) return;
        if (c != '_') buffer_putc(&lexer->text, c);
    }
}

bool python_next(PythonLexer *lexer, Error *err) {
    const char *before = lexer->at;
    skip_space(lexer);
    lexer->spaced = lexer->at != before;
    lexer->token_line = lexer->line;
    buffer_append(&lexer->text, "", 0);
    buffer_truncate(&lexer->text, 0);

    char c = *lexer->at;
    if (c && strchr("rRuU", c) && (lexer->at[1] == '"' || lexer->at[1] == '\'')) {
        lexer->at++;
        return read_string(lexer, c == 'r' || c == 'R', err);
    }
    if (c == '"' || c == '\'') return read_string(lexer, false, err);
    if (!c) {
        lexer->token = PYTHON_END;
    } else if (skip_line_end(lexer)) {
        lexer->token = PYTHON_NEWLINE;
    } else if (isdigit((unsigned char)c)) {
        read_number(lexer);
    } else if (is_name_part(c)) {
        lexer->token = PYTHON_NAME;
        while (is_name_part(*lexer->at)) buffer_putc(&lexer->text, *lexer->at++);
    } else {
        lexer->token = PYTHON_SYMBOL;
        buffer_putc(&lexer->text, *lexer->at++);
        if (strchr("([{", c)) lexer->open_brackets++;
        if (strchr(")]}", c) && lexer->open_brackets) lexer->open_brackets--;
    }
    return true;
}
