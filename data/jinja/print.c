/* Python's str and repr. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "data/jinja/text.h"
#include "data/jinja/value.h"

/* The value digits x 10^exponent. */
typedef struct {
    uint64_t digits;
    int exponent;
} Decimal;

static Decimal round_to_digits(double real, int count) {
    char text[40], *at = text;
    snprintf(text, sizeof text, "%.*e", count - 1, real);
    Decimal decimal = {0};
    for (; *at != 'e'; at++)
        if (is_digit(*at)) decimal.digits = decimal.digits * 10 + (uint64_t)(*at - '0');
    decimal.exponent = (int)strtol(at + 1, NULL, 10) - (count - 1);
    return decimal;
}

static bool reads_back(Decimal decimal, double real) {
    char text[40];
    snprintf(text, sizeof text, "%" PRIu64 "e%d", decimal.digits, decimal.exponent);
    return strtod(text, NULL) == real;
}

/* A normal number that needs fewer than 15 digits shows them, then zeros, when given 15. */
static Decimal shortest_decimal(double real) {
    for (int count = isnormal(real) ? 15 : 1;; count++) {
        Decimal decimal = round_to_digits(real, count);
        if (reads_back(decimal, real)) return decimal;
        decimal.digits++; /* a power of two has twice the room above it as below */
        if (reads_back(decimal, real)) return decimal;
    }
}

void py_build_float(Builder *out, double real) {
    if (signbit(real) && !isnan(real)) build_byte(out, '-');
    if (!isfinite(real) || real == 0) {
        build(out, real == 0 ? STR("0.0") : isnan(real) ? STR("nan") : STR("inf"));
        return;
    }
    Decimal decimal = shortest_decimal(fabs(real));
    for (; decimal.digits % 10 == 0; decimal.digits /= 10) decimal.exponent++;
    char digits[24];
    int count = snprintf(digits, sizeof digits, "%" PRIu64, decimal.digits);
    int point = count + decimal.exponent;
    static const char zeros[] = "0000000000000000";
    if (point > 16 || point < -3)
        jinja_build_format(out, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1,
                           point - 1);
    else if (point <= 0)
        jinja_build_format(out, "0.%.*s%s", -point, zeros, digits);
    else if (point >= count)
        jinja_build_format(out, "%s%.*s.0", digits, point - count, zeros);
    else
        jinja_build_format(out, "%.*s.%s", point, digits, digits + point);
}

static void build_quoted(Builder *out, Str text) {
    bool only_single =
        memchr(text.bytes, '\'', text.length) && !memchr(text.bytes, '"', text.length);
    char quote = only_single ? '"' : '\'';
    build_byte(out, quote);
    for (size_t start = 0, end = 0; start < text.length; start = end) {
        int32_t c = py_next_char(text, &end);
        if (c == quote || c == '\\') build_byte(out, '\\');
        if (py_is_printable(c))
            build(out, str_part(text, start, end));
        else if (c == '\n' || c == '\r' || c == '\t')
            build(out, c == '\n' ? STR("\\n") : c == '\r' ? STR("\\r") : STR("\\t"));
        else
            jinja_build_format(out, c < 0x100 ? "\\x%02x" : c < 0x10000 ? "\\u%04x" : "\\U%08x", c);
    }
    build_byte(out, quote);
}

static void build_contents(Builder *out, const char *open, Value value, const char *close) {
    run_enter(out->run);
    build(out, str_of(open));
    for (size_t i = 0; i < value.length; i++) {
        if (i) build(out, STR(", "));
        if (value.kind == VALUE_DICT) {
            py_build_repr(out, value.entries[i].key);
            build(out, STR(": "));
        }
        py_build_repr(out, value.kind == VALUE_DICT ? value.entries[i].value : value.items[i]);
    }
    build(out, str_of(close));
    run_leave(out->run);
}

void py_build_repr(Builder *out, Value value) {
    run_spend(out->run, 1);
    switch (value.kind) {
    case VALUE_UNDEFINED: build(out, STR("Undefined")); break;
    case VALUE_NONE: build(out, STR("None")); break;
    case VALUE_BOOL: build(out, value.integer ? STR("True") : STR("False")); break;
    case VALUE_INT: jinja_build_format(out, "%" PRId64, value.integer); break;
    case VALUE_BIG_INT: build(out, text_of(value)); break;
    case VALUE_FLOAT: py_build_float(out, value.real); break;
    case VALUE_STRING:
        if (value.markup) build(out, STR("Markup("));
        build_quoted(out, text_of(value));
        if (value.markup) build_byte(out, ')');
        break;
    case VALUE_LIST: build_contents(out, "[", value, "]"); break;
    case VALUE_TUPLE: build_contents(out, "(", value, value.length == 1 ? ",)" : ")"); break;
    case VALUE_KEYS: build_contents(out, "dict_keys([", value, "])"); break;
    case VALUE_VALUES: build_contents(out, "dict_values([", value, "])"); break;
    case VALUE_ITEMS: build_contents(out, "dict_items([", value, "])"); break;
    case VALUE_DICT: build_contents(out, "{", value, "}"); break;
    case VALUE_NAMESPACE:
        build_contents(out, "<Namespace {", dict_value(value.attributes), "}>");
        break;
    default: jinja_unsupported(out->run, "printing %s", py_type_name(value));
    }
}

Str py_str(Run *run, Value value) {
    if (value.kind == VALUE_STRING) return text_of(value);
    Builder out = {.run = run};
    if (value.kind != VALUE_UNDEFINED) py_build_repr(&out, value);
    return built(&out);
}

Value py_soft_str(Run *run, Value value) {
    return string_like(value, py_str(run, value));
}

Value py_escape(Run *run, Value value) {
    if (value.markup) return value;
    value = string_value(py_escape_html(run, py_str(run, value)));
    value.markup = true;
    return value;
}
