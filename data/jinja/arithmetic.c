/* Python's operators on numbers, strings and lists, and its reading of numbers from text. */
#include <math.h>

#include "data/jinja/text.h"
#include "data/jinja/value.h"

#define EXACT_IN_DOUBLE ((int64_t)1 << 53)

NO_RETURN static void overflow(Run *run) {
    jinja_unsupported(run, "arithmetic on integers past 64 bits");
}

static int64_t multiply(Run *run, int64_t a, int64_t b) {
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product)) overflow(run);
    return product;
}

static Value divide_floats(Operator op, double a, double b) {
    if (op == OP_DIVIDE) return float_value(a / b);
    double remainder = fmod(a, b), quotient = (a - remainder) / b;
    if (remainder != 0 && (remainder < 0) != (b < 0)) {
        remainder += b;
        quotient -= 1;
    }
    if (op == OP_MODULO) return float_value(remainder == 0 ? copysign(0, b) : remainder);
    if (quotient == 0) return float_value(copysign(0, a / b));
    return float_value(floor(quotient) + (quotient - floor(quotient) > 0.5));
}

static Value on_floats(Run *run, Operator op, double a, double b) {
    if (op == OP_ADD) return float_value(a + b);
    if (op == OP_SUBTRACT) return float_value(a - b);
    if (op == OP_MULTIPLY) return float_value(a * b);
    if (op == OP_POWER ? a == 0 && b < 0 : b == 0) jinja_fail(run, "division by zero");
    if (op != OP_POWER) return divide_floats(op, a, b);
    double power = pow(a, b);
    if (isfinite(a) && isfinite(b) && !isfinite(power))
        jinja_unsupported(run, "a power that is complex or too large");
    return float_value(power);
}

static int64_t integer_power(Run *run, int64_t base, int64_t exponent) {
    int64_t power = 1;
    for (; exponent; exponent /= 2) {
        if (exponent & 1) power = multiply(run, power, base);
        if (exponent > 1) base = multiply(run, base, base);
    }
    return power;
}

static Value on_integers(Run *run, Operator op, int64_t a, int64_t b) {
    int64_t result;
    switch (op) {
    case OP_ADD:
        if (__builtin_add_overflow(a, b, &result)) overflow(run);
        return int_value(result);
    case OP_SUBTRACT:
        if (__builtin_sub_overflow(a, b, &result)) overflow(run);
        return int_value(result);
    case OP_MULTIPLY: return int_value(multiply(run, a, b));
    case OP_POWER:
        return b < 0 ? on_floats(run, op, (double)a, (double)b)
                     : int_value(integer_power(run, a, b));
    case OP_DIVIDE:
        if (max_i64(a, b) > EXACT_IN_DOUBLE || min_i64(a, b) < -EXACT_IN_DOUBLE)
            jinja_unsupported(run, "'/' on integers past 53 bits");
        return on_floats(run, op, (double)a, (double)b);
    default: break;
    }
    if (b == 0) jinja_fail(run, "division by zero");
    if (b == -1) return int_value(op == OP_MODULO ? 0 : multiply(run, a, -1));
    bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    return int_value(op == OP_MODULO ? a % b + (rounded_up ? b : 0) : a / b - rounded_up);
}

static bool is_repeatable(Value value) {
    return value.kind == VALUE_STRING || value.kind == VALUE_LIST || value.kind == VALUE_TUPLE;
}

static Str storage_of(Value array) {
    return (Str){(const char *)array.items, array.length * sizeof(Value)};
}

static Value array_in(ValueKind kind, Str storage) {
    const void *items = storage.length ? storage.bytes : NULL;
    return array_value(kind, items, storage.length / sizeof(Value));
}

static Value join(Run *run, Value a, Value b) {
    if (a.kind != VALUE_STRING)
        return array_in(a.kind, jinja_concat(run, storage_of(a), storage_of(b)));
    if (a.markup || b.markup) {
        a = py_escape(run, a);
        b = py_escape(run, b);
    }
    return string_like(a, jinja_concat(run, text_of(a), text_of(b)));
}

static Value repeat(Run *run, Value value, int64_t times) {
    Builder out = {.run = run};
    bool is_text = value.kind == VALUE_STRING;
    jinja_build_repeat(&out, is_text ? text_of(value) : storage_of(value), times);
    return is_text ? string_like(value, built(&out)) : array_in(value.kind, built(&out));
}

Value py_arithmetic(Run *run, Operator op, Value a, Value b) {
    if (op == OP_CONCAT) return string_value(jinja_concat(run, py_str(run, a), py_str(run, b)));
    if (op == OP_ADD && a.kind == b.kind && is_repeatable(a)) return join(run, a, b);
    if (is_integer(a) && is_integer(b)) return on_integers(run, op, a.integer, b.integer);
    if (op == OP_MODULO && a.kind == VALUE_STRING) return py_percent_format(run, a, b);
    if (a.kind == VALUE_BIG_INT || b.kind == VALUE_BIG_INT) overflow(run);
    if (is_number(a) && is_number(b))
        return on_floats(run, op, py_expect_float(run, a), py_expect_float(run, b));
    if (op == OP_MULTIPLY && is_repeatable(a) && is_integer(b)) return repeat(run, a, b.integer);
    if (op == OP_MULTIPLY && is_integer(a) && is_repeatable(b)) return repeat(run, b, a.integer);
    if (op == OP_SUBTRACT && (a.kind == VALUE_KEYS || a.kind == VALUE_ITEMS ||
                              b.kind == VALUE_KEYS || b.kind == VALUE_ITEMS))
        jinja_unsupported(run, "subtracting dict views as sets");
    if (a.kind == VALUE_UNDEFINED || b.kind == VALUE_UNDEFINED)
        py_wrong_type(run, a.kind == VALUE_UNDEFINED ? a : b, "a value");
    jinja_fail(run, "'%s' cannot combine %s with %s", py_operator_signs[op], py_type_name(a),
               py_type_name(b));
}

Value py_positive(Run *run, Value value) {
    if (!is_number(value)) py_wrong_type(run, value, "a number");
    return is_integer(value) ? int_value(value.integer) : value;
}

Value py_negate(Run *run, Value value) {
    if (value.kind == VALUE_FLOAT) return float_value(-value.real);
    return py_arithmetic(run, OP_SUBTRACT, int_value(0), py_positive(run, value));
}

Value py_float_to_int(Run *run, double real) {
    if (!isfinite(real)) jinja_fail(run, "an infinity or NaN has no integer value");
    if (fabs(real) < 0x1p63) return int_value((int64_t)real);
    Builder digits = {.run = run};
    jinja_build_format(&digits, "%.0f", real);
    Value integer = NONE;
    py_parse_int(run, built(&digits), 10, &integer);
    return integer;
}

/* Numbers in text */

/* In lower case, with every script's digits as ASCII's and no white space around it. */
static Str plain_number(Run *run, Str text) {
    Builder out = {.run = run};
    Str inner = py_strip_space(text, STRIP_BOTH);
    for (size_t at = 0; at < text.length; at++) /* space to strip(), but not to int() */
        if (text.bytes[at] >= 0x1c && text.bytes[at] <= 0x1f) return STR("");
    for (size_t at = 0; at < inner.length;) {
        int32_t c = py_next_char(inner, &at);
        if (c >= 0x80) c = py_decimal_value(c) < 0 ? '?' : '0' + py_decimal_value(c);
        build_byte(&out, (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c));
    }
    return built(&out);
}

static int64_t take_base_prefix(Str *digits, int64_t base) {
    char mark = str_at(*digits, 1);
    int64_t marked = mark == 'b' ? 2 : mark == 'o' ? 8 : mark == 'x' ? 16 : 0;
    if (str_at(*digits, 0) != '0' || !marked || (base && base != marked)) return base;
    *digits = str_from(*digits, str_at(*digits, 2) == '_' ? 3 : 2);
    return marked;
}

static Value big_integer(Run *run, bool negative, Str digits) {
    digits =
        py_strip_chars(run, py_replace(run, digits, STR("_"), STR(""), -1), STR("0"), STRIP_LEFT);
    Str text = jinja_concat(run, negative ? STR("-") : STR(""), digits);
    return (Value){
        .kind = VALUE_BIG_INT, .length = (uint32_t)text.length, .bytes = jinja_c_string(run, text)};
}

bool py_parse_int(Run *run, Str text, int64_t base, Value *out) {
    Str digits = plain_number(run, text);
    bool negative = str_at(digits, 0) == '-', too_long = false;
    if (is_one_of(str_at(digits, 0), "+-")) digits = str_from(digits, 1);
    base = take_base_prefix(&digits, base);
    bool must_be_zero = base == 0 && str_at(digits, 0) == '0';
    if (base == 0) base = 10;
    if (base < 2 || base > 36 || !digits.length) return false;
    int64_t value = 0;
    for (size_t i = 0; i < digits.length; i++) {
        char c = digits.bytes[i];
        if (c == '_' && i > 0 && i + 1 < digits.length && digits.bytes[i + 1] != '_') continue;
        int digit = is_digit(c) ? c - '0' : c >= 'a' && c <= 'z' ? c - 'a' + 10 : 36;
        if (digit >= base || (must_be_zero && digit)) return false;
        too_long |= __builtin_mul_overflow(value, base, &value);
        too_long |= __builtin_add_overflow(value, negative ? -digit : digit, &value);
    }
    if (too_long && base != 10) overflow(run);
    *out = too_long ? big_integer(run, negative, digits) : int_value(value);
    return true;
}

bool py_parse_float(Run *run, Str text, double *out) {
    text = plain_number(run, text);
    for (size_t i = 0; i < text.length; i++) {
        if (is_one_of(text.bytes[i], "x(")) return false; /* forms that only C reads */
        if (text.bytes[i] == '_' &&
            !(i && is_digit(text.bytes[i - 1]) && is_digit(str_at(text, i + 1))))
            return false;
    }
    text = py_replace(run, text, STR("_"), STR(""), -1);
    const char *start = jinja_c_string(run, text);
    char *end;
    *out = strtod(start, &end);
    return text.length && end == start + text.length;
}
