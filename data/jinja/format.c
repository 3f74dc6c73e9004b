/* Python's two kinds of string formatting: `pattern % values` and `pattern.format(values)`. */
#include <math.h>

#include "data/jinja/text.h"
#include "data/jinja/value.h"

enum { MAX_PRECISION = 500, NO_PRECISION = -1 };

typedef struct {
    Str fill;
    char align, sign, grouping, type; /* NUL where the pattern gives none */
    bool alternate;
    int64_t width, precision;
} Spec;

typedef struct {
    Run *run;
    Str text;
    size_t at;
} Scanner;

static char take_one_of(Scanner *scanner, const char *set) {
    char byte = str_at(scanner->text, scanner->at);
    if (!is_one_of(byte, set)) return 0;
    scanner->at++;
    return byte;
}

static int64_t take_number(Scanner *scanner, int64_t if_none) {
    if (!is_digit(str_at(scanner->text, scanner->at))) return if_none;
    int64_t number = 0;
    for (char digit; (digit = take_one_of(scanner, "0123456789"));) {
        number = number * 10 + (digit - '0');
        if (number > INT32_MAX) jinja_fail(scanner->run, "a number in a format is too large");
    }
    return number;
}

static Str take_until(Scanner *scanner, const char *stops) {
    size_t start = scanner->at;
    while (scanner->at < scanner->text.length &&
           !is_one_of(scanner->text.bytes[scanner->at], stops))
        scanner->at++;
    return str_part(scanner->text, start, scanner->at);
}

/* Fields */

static void build_padded(Builder *out, const Spec *spec, char default_align, Str prefix, Str body) {
    int64_t padding = max_i64(spec->width - py_char_count(prefix) - py_char_count(body), 0);
    int align = spec->align ? spec->align : default_align;
    int64_t before = align == '>' ? padding : align == '^' ? padding / 2 : 0;
    int64_t inside = align == '=' ? padding : 0;
    jinja_build_repeat(out, spec->fill, before);
    build(out, prefix);
    jinja_build_repeat(out, spec->fill, inside);
    build(out, body);
    jinja_build_repeat(out, spec->fill, padding - before - inside);
}

static void build_text(Builder *out, const Spec *spec, char default_align, Str text) {
    if (spec->precision != NO_PRECISION) text.length = py_char_offset(text, spec->precision);
    build_padded(out, spec, default_align, STR(""), text);
}

static Str group_digits(Run *run, const Spec *spec, Str number) {
    if (!spec->grouping) return number;
    if (spec->align == '=' || is_one_of(spec->type, "boxX"))
        jinja_unsupported(run, "grouping digits that are padded or not decimal");
    size_t whole = 0;
    while (is_digit(str_at(number, whole))) whole++;
    Builder out = {.run = run};
    for (size_t i = 0; i < number.length; i++) {
        if (i && i < whole && (whole - i) % 3 == 0) build_byte(&out, spec->grouping);
        build_byte(&out, number.bytes[i]);
    }
    return built(&out);
}

static void build_number(Builder *out, const Spec *spec, bool negative, Str digits) {
    Builder prefix = {.run = out->run};
    if (negative) build_byte(&prefix, '-');
    if (!negative && is_one_of(spec->sign, "+ ")) build_byte(&prefix, spec->sign);
    if (spec->alternate && is_one_of(spec->type, "boxX"))
        jinja_build_format(&prefix, "0%c", spec->type);
    if (is_one_of(spec->type, "XEFG")) digits = py_recase(out->run, digits, CASE_UPPER);
    build_padded(out, spec, '>', built(&prefix), group_digits(out->run, spec, digits));
}

static void build_integer(Builder *out, const Spec *spec, int64_t integer) {
    unsigned base = spec->type == 'b'             ? 2
                    : spec->type == 'o'           ? 8
                    : is_one_of(spec->type, "xX") ? 16
                                                  : 10;
    char digits[64];
    size_t start = sizeof digits;
    uint64_t rest = integer < 0 ? -(uint64_t)integer : (uint64_t)integer;
    do digits[--start] = "0123456789abcdef"[rest % base];
    while (rest /= base);
    Builder body = {.run = out->run};
    jinja_build_repeat(&body, STR("0"), spec->precision - (int64_t)(sizeof digits - start));
    build(&body, (Str){digits + start, sizeof digits - start});
    build_number(out, spec, integer < 0, built(&body));
}

static void build_real(Builder *out, const Spec *spec, double real) {
    if (spec->precision > MAX_PRECISION || spec->alternate || (!spec->type && spec->precision >= 0))
        jinja_unsupported(out->run, "this format of a float");
    int precision = spec->precision == NO_PRECISION ? 6 : (int)spec->precision;
    double size = fabs(real);
    Builder body = {.run = out->run};
    if (!spec->type)
        py_build_float(&body, size);
    else if (spec->type == '%')
        jinja_build_format(&body, "%.*f%%", precision, size * 100);
    else if (is_one_of(spec->type, "fF"))
        jinja_build_format(&body, "%.*f", precision, size);
    else
        jinja_build_format(&body, is_one_of(spec->type, "eE") ? "%.*e" : "%.*g", precision, size);
    build_number(out, spec, signbit(real) && !isnan(real), built(&body));
}

static Str repr_of(Run *run, Value value) {
    Builder out = {.run = run};
    py_build_repr(&out, value);
    return built(&out);
}

/* pattern % values */

static Spec take_percent_spec(Scanner *scanner) {
    Spec spec = {.fill = STR(" "), .precision = NO_PRECISION};
    bool zeros = false;
    for (char flag; (flag = take_one_of(scanner, "-+ #0"));) {
        if (flag == '-') spec.align = '<';
        if (flag == '+' || (flag == ' ' && !spec.sign)) spec.sign = flag;
        spec.alternate |= flag == '#';
        zeros |= flag == '0';
    }
    spec.width = take_number(scanner, 0);
    if (take_one_of(scanner, ".")) spec.precision = take_number(scanner, 0);
    take_one_of(scanner, "hlL");
    if (take_one_of(scanner, "*ac"))
        jinja_unsupported(scanner->run, "'%c' in a %% format",
                          scanner->text.bytes[scanner->at - 1]);
    spec.type = take_one_of(scanner, "srdiuoxXeEfFgG");
    if (!spec.type) jinja_fail(scanner->run, "a %% format is incomplete or of an unknown type");
    if (zeros && !spec.align && !is_one_of(spec.type, "sr")) {
        spec.fill = STR("0");
        spec.align = '=';
    }
    return spec;
}

static void build_percent_field(Builder *out, const Spec *spec, Value value) {
    Run *run = out->run;
    if (is_one_of(spec->type, "diu") && value.kind == VALUE_FLOAT)
        value = py_float_to_int(run, value.real);
    if (is_one_of(spec->type, "sr"))
        build_text(out, spec, '>', spec->type == 's' ? py_str(run, value) : repr_of(run, value));
    else if (is_one_of(spec->type, "diuoxX"))
        build_integer(out, spec, py_expect_int(run, value));
    else
        build_real(out, spec, py_expect_float(run, value));
}

static const Value *take_named_value(Scanner *scanner, Value mapping) {
    Str key = take_until(scanner, "()");
    if (!take_one_of(scanner, ")")) jinja_fail(scanner->run, "a key in a %% format lacks its ')'");
    if (mapping.kind != VALUE_DICT) py_wrong_type(scanner->run, mapping, "a dict");
    const Value *value = py_dict_find(scanner->run, mapping, string_value(key));
    if (!value) jinja_fail(scanner->run, "the format has no value for '%.*s'", SHOWN(key));
    return value;
}

Value py_percent_format(Run *run, Value pattern, Value arguments) {
    if (pattern.markup) jinja_unsupported(run, "formatting with a string marked safe");
    Value values =
        arguments.kind == VALUE_TUPLE ? arguments : array_value(VALUE_TUPLE, &arguments, 1);
    Scanner scanner = {run, text_of(pattern), 0};
    Builder out = {.run = run};
    size_t used = 0;
    for (;;) {
        build(&out, take_until(&scanner, "%"));
        if (!take_one_of(&scanner, "%")) break;
        run_spend(run, 1);
        if (take_one_of(&scanner, "%")) {
            build_byte(&out, '%');
            continue;
        }
        bool named = take_one_of(&scanner, "(");
        if (!named && used >= values.length) jinja_fail(run, "the format has too few values");
        Value value = named ? *take_named_value(&scanner, arguments) : values.items[used];
        used++;
        Spec spec = take_percent_spec(&scanner);
        build_percent_field(&out, &spec, value);
    }
    /* Python lets anything with items go unused, in case it was meant for named fields. */
    bool has_items = arguments.kind == VALUE_DICT || arguments.kind == VALUE_LIST ||
                     arguments.kind == VALUE_RANGE || arguments.kind == VALUE_UNDEFINED;
    if (used < values.length && !has_items) jinja_fail(run, "the format has too many values");
    return string_value(built(&out));
}

/* pattern.format(values) */

typedef struct {
    Value positional, keywords;
    int64_t next_position;
    bool numbered;
} Fields;

static Spec parse_brace_spec(Run *run, Str text, bool for_number) {
    Spec spec = {.precision = NO_PRECISION};
    Scanner scanner = {run, text, 0};
    size_t second = py_char_offset(text, 1);
    if (is_one_of(str_at(text, second), "<>^=")) scanner.at = second;
    spec.fill = str_part(text, 0, scanner.at);
    spec.align = take_one_of(&scanner, "<>^=");
    spec.sign = take_one_of(&scanner, "+- ");
    spec.alternate = take_one_of(&scanner, "#");
    if (!spec.fill.length && take_one_of(&scanner, "0")) {
        spec.fill = STR("0");
        if (!spec.align && for_number) spec.align = '=';
    }
    if (!spec.fill.length) spec.fill = STR(" ");
    spec.width = take_number(&scanner, 0);
    spec.grouping = take_one_of(&scanner, ",_");
    bool has_precision = take_one_of(&scanner, ".");
    if (has_precision) spec.precision = take_number(&scanner, NO_PRECISION);
    spec.type = take_one_of(&scanner, "sdboxXeEfFgG%");
    if (scanner.at < text.length || (has_precision && spec.precision == NO_PRECISION))
        jinja_unsupported(run, "the format '%.*s'", SHOWN(text));
    return spec;
}

static void build_brace_field(Builder *out, Value value, Str spec_text) {
    Run *run = out->run;
    if (!spec_text.length) {
        build(out, py_str(run, value));
        return;
    }
    if (value.kind == VALUE_BIG_INT) py_wrong_type(run, value, "a formatted number");
    Spec spec = parse_brace_spec(run, spec_text, is_number(value));
    bool real_type = is_one_of(spec.type, "eEfFgG%");
    if (value.kind == VALUE_STRING && (!spec.type || spec.type == 's') && !spec.sign &&
        !spec.alternate && !spec.grouping && spec.align != '=')
        build_text(out, &spec, '<', text_of(value));
    else if (is_number(value) && (real_type || (value.kind == VALUE_FLOAT && !spec.type)))
        build_real(out, &spec, py_expect_float(run, value));
    else if (is_integer(value) && spec.type != 's' && spec.precision == NO_PRECISION)
        build_integer(out, &spec, value.integer);
    else
        jinja_fail(run, "the format '%.*s' does not suit %s", SHOWN(spec_text),
                   py_type_name(value));
}

static Value key_of(Run *run, Str name) {
    Scanner scanner = {run, name, 0};
    int64_t number = take_number(&scanner, -1);
    return number >= 0 && scanner.at == name.length ? int_value(number) : string_value(name);
}

static Value take_field_root(Scanner *scanner, Fields *fields) {
    Run *run = scanner->run;
    Str name = take_until(scanner, ".[!:{}");
    bool whole = !is_one_of(str_at(scanner->text, scanner->at), ".[");
    Value key = !name.length && whole ? int_value(fields->next_position++) : key_of(run, name);
    fields->numbered |= name.length && whole && key.kind == VALUE_INT;
    if (fields->numbered && fields->next_position)
        jinja_fail(run, "a format cannot mix {} with numbered fields");
    if (key.kind == VALUE_INT && key.integer < fields->positional.length)
        return fields->positional.items[key.integer];
    const Value *named = key.kind == VALUE_STRING ? py_dict_find(run, fields->keywords, key) : NULL;
    if (!named) jinja_fail(run, "the format has no value for {%.*s}", SHOWN(name));
    return *named;
}

static Value take_field_value(Scanner *scanner, Fields *fields) {
    Run *run = scanner->run;
    Value value = take_field_root(scanner, fields);
    for (char step; (step = take_one_of(scanner, ".["));) {
        Str name = take_until(scanner, step == '.' ? ".[!:{}" : "]");
        if (!name.length || (step == '[' && !take_one_of(scanner, "]")))
            jinja_fail(run, "a field of the format is malformed");
        value =
            step == '.' ? py_attribute(run, value, name) : py_item(run, value, key_of(run, name));
    }
    if (!take_one_of(scanner, "!")) return value;
    char conversion = take_one_of(scanner, "sr");
    if (!conversion) jinja_unsupported(run, "a conversion other than !s and !r");
    return string_value(conversion == 's' ? py_str(run, value) : repr_of(run, value));
}

Str py_brace_format(Run *run, Str pattern, Value positional, Value keywords) {
    Fields fields = {.positional = positional, .keywords = keywords};
    Scanner scanner = {run, pattern, 0};
    Builder out = {.run = run};
    for (;;) {
        build(&out, take_until(&scanner, "{}"));
        char brace = take_one_of(&scanner, "{}");
        if (!brace) return built(&out);
        run_spend(run, 1);
        if (take_one_of(&scanner, brace == '{' ? "{" : "}")) {
            build_byte(&out, brace);
            continue;
        }
        if (brace == '}') jinja_fail(run, "the format has a single '}'");
        Value value = take_field_value(&scanner, &fields);
        Str spec = take_one_of(&scanner, ":") ? take_until(&scanner, "{}") : STR("");
        if (take_one_of(&scanner, "{")) jinja_unsupported(run, "a format field inside another");
        if (!take_one_of(&scanner, "}")) jinja_fail(run, "a field of the format lacks its '}'");
        build_brace_field(&out, value, spec);
    }
}
