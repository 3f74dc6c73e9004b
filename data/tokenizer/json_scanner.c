/* The NUL after the text ends every loop, so looking ahead needs no check of the length. */
#include "data/tokenizer/json_scanner.h"

#include <ctype.h>
#include <string.h>

#include "data/tokenizer/unicode.h"

static void skip_space(Scanner *scanner) {
    const char *at = scanner->at;
    while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t') at++;
    scanner->at = at;
}

bool scan_symbol(Scanner *scanner, char symbol) {
    skip_space(scanner);
    if (*scanner->at != symbol) return false;
    scanner->at++;
    return true;
}

bool scan_end(Scanner *scanner) {
    skip_space(scanner);
    return scanner->at == scanner->end;
}

static bool take_utf16_unit(Scanner *scanner, uint32_t *unit) {
    char digits[5] = {0};
    if (strncmp(scanner->at, "\\u", 2) != 0) return false;
    for (int i = 0; i < 4; i++) {
        digits[i] = scanner->at[2 + i];
        if (!isxdigit((uint8_t)digits[i])) return false;
    }
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    scanner->at += 6;
    return true;
}

static bool take_escape(Scanner *scanner, Buffer *out) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = memchr(letters, scanner->at[1], sizeof letters - 1);
    if (letter) {
        buffer_putc(out, meanings[letter - letters]);
        scanner->at += 2;
        return true;
    }
    uint32_t character, low;
    if (!take_utf16_unit(scanner, &character) || character >> 10 == 0xdc00 >> 10) return false;
    if (character >> 10 == 0xd800 >> 10) {
        if (!take_utf16_unit(scanner, &low) || low >> 10 != 0xdc00 >> 10) return false;
        character = 0x10000 + ((character & 0x3ff) << 10 | (low & 0x3ff));
    }
    char bytes[4];
    buffer_append(out, bytes, utf8_write(character, bytes));
    return true;
}

bool scan_string(Scanner *scanner, Buffer *out) {
    if (!scan_symbol(scanner, '"')) return false;
    do {
        size_t plain = strcspn(scanner->at, "\"\\\n");
        buffer_append(out, scanner->at, plain);
        scanner->at += plain;
    } while (*scanner->at == '\\' && take_escape(scanner, out));
    return *scanner->at == '"' && scan_symbol(scanner, '"');
}

bool scan_whole_number(Scanner *scanner, int64_t *out) {
    skip_space(scanner);
    if (!isdigit((uint8_t)*scanner->at)) return false;
    char *end;
    *out = strtoll(scanner->at, &end, 10);
    scanner->at = end;
    return true;
}

static const char *closing_quote(const char *at) {
    for (at++; *at && *at != '"'; at++) at += at[0] == '\\' && at[1];
    return at;
}

bool scan_past_value(Scanner *scanner, Scanner *value) {
    skip_space(scanner);
    const char *at = scanner->at;
    for (size_t depth = 0; *at; at++) {
        if (*at == '"' && !*(at = closing_quote(at))) break;
        bool closes = *at == '}' || *at == ']';
        if (!depth && (closes || *at == ',')) break;
        depth += (size_t)(*at == '{' || *at == '[') - closes;
    }
    *value = (Scanner){scanner->start, scanner->at, at};
    scanner->at = at;
    while (value->end > value->at && isspace((uint8_t)value->end[-1])) value->end--;
    return *at && value->end > value->at;
}

static bool scan_members(Scanner *scanner, Buffer *key, ItemReader *read, void *context,
                         Error *err) {
    do {
        buffer_truncate(key, 0);
        if (!scan_string(scanner, key)) return scanner_refuse(scanner, "a name in quotes", err);
        if (!scan_symbol(scanner, ':')) return scanner_refuse(scanner, "a colon", err);
        if (!read(context, scanner, key, err)) return false;
    } while (scan_symbol(scanner, ','));
    return scan_symbol(scanner, '}') || scanner_refuse(scanner, "a comma or }", err);
}

bool scan_object(Scanner *scanner, ItemReader *read, void *context, Error *err) {
    if (!scan_symbol(scanner, '{')) return scanner_refuse(scanner, "an object", err);
    Buffer key = {0};
    bool ok = scan_symbol(scanner, '}') || scan_members(scanner, &key, read, context, err);
    buffer_free(&key);
    return ok;
}

bool scan_array(Scanner *scanner, ItemReader *read, void *context, Error *err) {
    if (!scan_symbol(scanner, '[')) return scanner_refuse(scanner, "a list", err);
    if (scan_symbol(scanner, ']')) return true;
    do {
        if (!read(context, scanner, NULL, err)) return false;
    } while (scan_symbol(scanner, ','));
    return scan_symbol(scanner, ']') || scanner_refuse(scanner, "a comma or ]", err);
}

size_t scanner_line(const Scanner *scanner) {
    size_t line = 1;
    for (const char *at = scanner->start; at < scanner->at; at++) line += *at == '\n';
    return line;
}

bool scanner_refuse(const Scanner *scanner, const char *expected, Error *err) {
    if (!*scanner->at)
        return refuse(err, "line %zu: the file is cut short: copy or download it again",
                      scanner_line(scanner));
    return refuse(err, "line %zu: expected %s", scanner_line(scanner), expected);
}
