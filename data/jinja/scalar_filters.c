/* The filters that work on one string or number. */
#include <math.h>

#include "data/jinja/builtins.h"
#include "data/jinja/text.h"

BUILTIN(or_default) {
    if (self.kind != VALUE_UNDEFINED && (!py_truth(args[1]) || py_truth(self))) return self;
    return args[0].kind == VALUE_ABSENT ? string_value(STR("")) : args[0];
}

BUILTIN(attr) {
    return py_attribute_only(run, self, py_expect_string(run, args[0]));
}

/* Text */

BUILTIN(string) {
    return py_soft_str(run, self);
}

BUILTIN(safe) {
    Value text = py_soft_str(run, self);
    text.markup = true;
    return text;
}

BUILTIN(escape) {
    return py_escape(run, self);
}

BUILTIN(forceescape) {
    return py_escape(run, string_value(py_str(run, self)));
}

BUILTIN(trim) {
    return jinja_strip(run, py_soft_str(run, self), args[0], STRIP_BOTH);
}

BUILTIN(lower) {
    return string_like(self, py_recase(run, py_str(run, self), CASE_LOWER));
}

BUILTIN(upper) {
    return string_like(self, py_recase(run, py_str(run, self), CASE_UPPER));
}

BUILTIN(capitalize) {
    return string_like(self, py_recase(run, py_str(run, self), CASE_CAPITALIZE));
}

static bool separates_words(int32_t c) {
    return py_is_space(c) || (c < 0x80 && is_one_of((char)c, "-({[<"));
}

/* Unlike the method, the filter does not start a word after an apostrophe or a digit. */
BUILTIN(title) {
    Builder out = {.run = run};
    for (Str rest = py_str(run, self); rest.length;) {
        size_t second = 0;
        bool in_word = !separates_words(py_next_char(rest, &second));
        size_t end = second;
        for (size_t next = end; in_word && end < rest.length; end = next)
            if (separates_words(py_next_char(rest, &next))) break;
        build(&out, py_recase(run, str_part(rest, 0, second), CASE_UPPER));
        build(&out, py_recase(run, str_part(rest, second, end), CASE_LOWER));
        rest = str_from(rest, end);
    }
    return string_value(built(&out));
}

BUILTIN(replace) {
    return string_value(py_replace(run, py_str(run, self), py_str(run, args[0]),
                                   py_str(run, args[1]),
                                   is_given(args[2]) ? py_expect_int(run, args[2]) : -1));
}

BUILTIN(center) {
    return jinja_center(run, py_soft_str(run, self), py_int_or(run, args[0], 80), STR(" "));
}

BUILTIN(format) {
    if (args[0].length && args[1].length)
        jinja_fail(run, "format takes positions or names, not both");
    return py_percent_format(run, py_soft_str(run, self), args[1].length ? args[1] : args[0]);
}

Str jinja_indentation(Run *run, Value text_or_width) {
    if (text_or_width.markup) jinja_unsupported(run, "indenting with a string marked safe");
    if (text_or_width.kind == VALUE_STRING) return text_of(text_or_width);
    Builder spaces = {.run = run};
    jinja_build_repeat(&spaces, STR(" "), py_int_or(run, text_or_width, 4));
    return built(&spaces);
}

BUILTIN(indent) {
    Str indentation = jinja_indentation(run, args[0]);
    Str rest = jinja_concat(run, py_expect_string(run, self), STR("\n"));
    Builder out = {.run = run};
    if (py_truth(args[1])) build(&out, indentation);
    build(&out, py_take_line(&rest, false));
    while (rest.length) {
        Str line = py_take_line(&rest, false);
        build_byte(&out, '\n');
        if (line.length || py_truth(args[2])) build(&out, indentation);
        build(&out, line);
    }
    return string_like(self, built(&out));
}

BUILTIN(truncate_text) {
    Value ending = args[2].kind == VALUE_ABSENT ? string_value(STR("...")) : args[2];
    int64_t length = py_int_or(run, args[0], 255), ending_length = py_length(run, ending);
    int64_t leeway = is_given(args[3]) ? py_expect_int(run, args[3]) : 5;
    if (length < ending_length || leeway < 0)
        jinja_fail(run, "truncate needs room for its ending, and a leeway that is not negative");
    if (py_length(run, self) - length <= leeway) return self;
    Value kept = py_slice(run, self, NONE, int_value(length - ending_length), NONE);
    if (!py_truth(args[1])) {
        size_t space = py_find_last(run, py_expect_string(run, kept), STR(" "));
        if (space != NOT_FOUND) kept.length = (uint32_t)space;
    }
    return py_arithmetic(run, OP_ADD, kept, ending);
}

BUILTIN(wordcount) {
    Str text = py_str(run, self);
    run_spend(run, text.length / 4);
    int64_t words = 0;
    bool in_word = false;
    for (size_t at = 0; at < text.length;) {
        int32_t c = py_next_char(text, &at);
        bool letter = c == '_' || py_is_alnum(c);
        words += letter && !in_word;
        in_word = letter;
    }
    return int_value(words);
}

/* Numbers */

static bool to_float(Run *run, Value value, double *out) {
    if (value.kind == VALUE_STRING) return py_parse_float(run, text_of(value), out);
    if (!is_number(value) && value.kind != VALUE_UNDEFINED) return false;
    *out = py_expect_float(run, value);
    return true;
}

BUILTIN(as_float) {
    double real;
    if (to_float(run, self, &real)) return float_value(real);
    return args[0].kind == VALUE_ABSENT ? float_value(0) : args[0];
}

BUILTIN(as_int) {
    if (is_integer(self) || self.kind == VALUE_BIG_INT) return py_positive(run, self);
    Value integer, base = args[1].kind == VALUE_ABSENT ? int_value(10) : args[1];
    if (self.kind == VALUE_STRING && is_integer(base) &&
        py_parse_int(run, text_of(self), base.integer, &integer))
        return integer;
    double real;
    if (to_float(run, self, &real) && (isfinite(real) || (isinf(real) && self.kind == VALUE_FLOAT)))
        return py_float_to_int(run, real);
    return args[0].kind == VALUE_ABSENT ? int_value(0) : args[0];
}

BUILTIN(absolute) {
    if (self.kind == VALUE_FLOAT) return float_value(fabs(self.real));
    return py_expect_float(run, self) < 0 ? py_negate(run, self) : py_positive(run, self);
}

static Value round_to_nearest(Run *run, Value number, Value precision) {
    if (number.kind == VALUE_FLOAT && precision.kind == VALUE_NONE)
        return py_float_to_int(run, nearbyint(number.real));
    int64_t places = is_given(precision) ? py_expect_int(run, precision) : 0;
    if (places < 0) jinja_unsupported(run, "rounding to tens or more");
    if (number.kind != VALUE_FLOAT || places > 323) return py_positive(run, number);
    Builder text = {.run = run}; /* printf rounds the exact value, as Python does */
    jinja_build_format(&text, "%.*f", (int)places, number.real);
    return float_value(strtod(jinja_c_string(run, built(&text)), NULL));
}

BUILTIN(round_number) {
    Str method = args[1].kind == VALUE_ABSENT ? STR("common") : py_expect_string(run, args[1]);
    if (str_is(method, "common")) return round_to_nearest(run, self, args[0]);
    if (!jinja_word_in(method, "ceil floor"))
        jinja_fail(run, "round's method is common, ceil or floor");
    Value scale = py_arithmetic(run, OP_POWER, int_value(10),
                                args[0].kind == VALUE_ABSENT ? int_value(0) : args[0]);
    Value scaled = py_arithmetic(run, OP_MULTIPLY, py_positive(run, self), scale);
    if (scaled.kind == VALUE_FLOAT)
        scaled =
            py_float_to_int(run, str_is(method, "ceil") ? ceil(scaled.real) : floor(scaled.real));
    return py_arithmetic(run, OP_DIVIDE, scaled, scale);
}

const Builtin jinja_scalar_filters[] = {
    {"abs", absolute, 0, 0, {0}},
    {"attr", attr, 1, 1, {"name"}},
    {"capitalize", capitalize, 0, 0, {0}},
    {"center", center, 0, 1, {"width"}},
    {"d", or_default, 0, 2, {"default_value", "boolean"}},
    {"default", or_default, 0, 2, {"default_value", "boolean"}},
    {"e", escape, 0, 0, {0}},
    {"escape", escape, 0, 0, {0}},
    {"float", as_float, 0, 1, {"default"}},
    {"forceescape", forceescape, 0, 0, {0}},
    {"format", format, 0, VARIADIC, {0}},
    {"indent", indent, 0, 3, {"width", "first", "blank"}},
    {"int", as_int, 0, 2, {"default", "base"}},
    {"lower", lower, 0, 0, {0}},
    {"replace", replace, 2, 3, {"old", "new", "count"}},
    {"round", round_number, 0, 2, {"precision", "method"}},
    {"safe", safe, 0, 0, {0}},
    {"string", string, 0, 0, {0}},
    {"title", title, 0, 0, {0}},
    {"tojson", jinja_to_json, 0, 4, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"trim", trim, 0, 1, {"chars"}},
    {"truncate", truncate_text, 0, 4, {"length", "killwords", "end", "leeway"}},
    {"upper", upper, 0, 0, {0}},
    {"wordcount", wordcount, 0, 0, {0}},
    {0},
};
