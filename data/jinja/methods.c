/* The methods of strings, lists and dicts, less those that change their object. */
#include "data/jinja/builtins.h"
#include "data/jinja/text.h"

/* Strings: case and classes */

#define RECASE(name, casing)                                                                       \
    BUILTIN(name) {                                                                                \
        return string_like(self, py_recase(run, text_of(self), casing));                           \
    }
RECASE(lower, CASE_LOWER)
RECASE(upper, CASE_UPPER)
RECASE(capitalize, CASE_CAPITALIZE)
RECASE(title, CASE_TITLE)
RECASE(swapcase, CASE_SWAP)
RECASE(casefold, CASE_FOLD)

static bool all_chars(Run *run, Value text, bool (*test)(int32_t c)) {
    run_spend(run, text.length / 4);
    for (size_t at = 0; at < text.length;)
        if (!test(py_next_char(text_of(text), &at))) return false;
    return true;
}

static bool is_ascii_char(int32_t c) {
    return c < 0x80;
}

static bool is_decimal_char(int32_t c) {
    return py_decimal_value(c) >= 0;
}

static bool may_be_digit(int32_t c) {
    return py_is_alnum(c) && !py_is_alpha(c);
}

#define ALL_CHARS(name, test, if_empty)                                                            \
    BUILTIN(name) {                                                                                \
        return bool_value(self.length ? all_chars(run, self, test) : (if_empty));                  \
    }
ALL_CHARS(all_space, py_is_space, false)
ALL_CHARS(all_alpha, py_is_alpha, false)
ALL_CHARS(all_alnum, py_is_alnum, false)
ALL_CHARS(all_decimal, is_decimal_char, false)
ALL_CHARS(all_ascii, is_ascii_char, true)
ALL_CHARS(all_printable, py_is_printable, true)

/* utf8proc does not say which other numerals, such as superscripts, count as digits. */
BUILTIN(all_digit) {
    if (!self.length || !all_chars(run, self, may_be_digit)) return bool_value(false);
    if (!all_chars(run, self, is_decimal_char))
        jinja_unsupported(run, "isdigit on numerals that are not decimal");
    return bool_value(true);
}

BUILTIN(all_numeric) {
    if (!self.length || !all_chars(run, self, py_is_alnum)) return bool_value(false);
    if (all_chars(run, self, may_be_digit)) return bool_value(true);
    if (!all_chars(run, self, is_ascii_char))
        jinja_unsupported(run, "isnumeric on letters beyond ASCII");
    return bool_value(false);
}

bool jinja_is_all_case(Str text, bool upper_case) {
    bool any = false;
    for (size_t at = 0; at < text.length;) {
        int32_t c = py_next_char(text, &at);
        if (!py_is_cased(c)) continue;
        if (!(upper_case ? py_is_upper(c) : py_is_lower(c))) return false;
        any = true;
    }
    return any;
}

BUILTIN(all_lower) {
    return bool_value(jinja_is_all_case(text_of(self), false));
}

BUILTIN(all_upper) {
    return bool_value(jinja_is_all_case(text_of(self), true));
}

/* Strings: trimming and padding */

Value jinja_strip(Run *run, Value text, Value chars, int sides) {
    if (!is_given(chars)) return string_like(text, py_strip_space(text_of(text), sides));
    return string_like(text,
                       py_strip_chars(run, text_of(text), py_expect_string(run, chars), sides));
}

BUILTIN(strip) {
    return jinja_strip(run, self, args[0], STRIP_BOTH);
}

BUILTIN(lstrip) {
    return jinja_strip(run, self, args[0], STRIP_LEFT);
}

BUILTIN(rstrip) {
    return jinja_strip(run, self, args[0], STRIP_RIGHT);
}

BUILTIN(removeprefix) {
    Str text = text_of(self), prefix = py_expect_string(run, args[0]);
    return str_starts(text, prefix) ? string_like(self, str_from(text, prefix.length)) : self;
}

BUILTIN(removesuffix) {
    Str text = text_of(self), suffix = py_expect_string(run, args[0]);
    if (str_ends(text, suffix)) text.length -= suffix.length;
    return string_like(self, text);
}

/* A string marked safe escapes what is put into it. */
static Str inserted(Run *run, Value into, Value text) {
    return py_expect_string(run, into.markup ? py_escape(run, text) : text);
}

static Str fill_char(Run *run, Value text, Value fill) {
    if (fill.kind == VALUE_ABSENT) return STR(" ");
    Str chars = inserted(run, text, fill);
    if (py_char_count(chars) != 1) jinja_fail(run, "the fill must be one character");
    return chars;
}

static int64_t shortfall(Run *run, Value text, int64_t width) {
    return max_i64(max_i64(width, 0) - py_length(run, text), 0);
}

static Value pad(Run *run, Value text, int64_t before, int64_t after, Str fill) {
    Builder out = {.run = run};
    jinja_build_repeat(&out, fill, before);
    build(&out, text_of(text));
    jinja_build_repeat(&out, fill, after);
    return string_like(text, built(&out));
}

Value jinja_center(Run *run, Value text, int64_t width, Str fill) {
    int64_t padding = shortfall(run, text, width), before = padding / 2 + (padding & width & 1);
    return pad(run, text, before, padding - before, fill);
}

BUILTIN(center) {
    return jinja_center(run, self, py_expect_int(run, args[0]), fill_char(run, self, args[1]));
}

BUILTIN(ljust) {
    return pad(run, self, 0, shortfall(run, self, py_expect_int(run, args[0])),
               fill_char(run, self, args[1]));
}

BUILTIN(rjust) {
    return pad(run, self, shortfall(run, self, py_expect_int(run, args[0])), 0,
               fill_char(run, self, args[1]));
}

BUILTIN(zfill) {
    Str text = text_of(self);
    size_t sign = is_one_of(str_at(text, 0), "+-");
    Value digits = pad(run, string_value(str_from(text, sign)),
                       shortfall(run, self, py_expect_int(run, args[0])), 0, STR("0"));
    return string_like(self, jinja_concat(run, str_part(text, 0, sign), text_of(digits)));
}

/* Strings: searching */

/* Narrows to the optional start and end; false if the start lies past the end. */
static bool window(Run *run, Value text, const Value *bounds, Str *part) {
    *part = text_of(text);
    if (!is_given(bounds[0]) && !is_given(bounds[1])) return true;
    int64_t length = py_length(run, text);
    int64_t start = is_given(bounds[0]) ? py_expect_int(run, bounds[0]) : 0;
    int64_t end = is_given(bounds[1]) ? min_i64(py_expect_int(run, bounds[1]), length) : length;
    if (start < 0) start = max_i64(start + length, 0);
    if (end < 0) end = max_i64(end + length, 0);
    if (start > end) return false;
    *part = str_part(*part, py_char_offset(*part, start), py_char_offset(*part, end));
    return true;
}

static Value has_affix(Run *run, Value self, const Value *args, bool (*test)(Str, Str)) {
    Value affixes = args[0].kind == VALUE_TUPLE ? args[0] : array_value(VALUE_TUPLE, args, 1);
    Str part;
    bool inside = window(run, self, args + 1, &part);
    run_spend(run, affixes.length);
    for (size_t i = 0; i < affixes.length; i++)
        if (test(part, py_expect_string(run, affixes.items[i])) && inside) return bool_value(true);
    return bool_value(false);
}

BUILTIN(startswith) {
    return has_affix(run, self, args, str_starts);
}

BUILTIN(endswith) {
    return has_affix(run, self, args, str_ends);
}

static Value search(Run *run, Value self, const Value *args, bool last) {
    Str wanted = py_expect_string(run, args[0]), part;
    if (!window(run, self, args + 1, &part)) return int_value(-1);
    size_t at = last ? py_find_last(run, part, wanted) : py_find(part, wanted, 0);
    if (at == NOT_FOUND) return int_value(-1);
    return int_value(py_char_count((Str){self.bytes, (size_t)(part.bytes - self.bytes) + at}));
}

static Value must_be_found(Run *run, Value position) {
    if (position.integer < 0) jinja_fail(run, "index did not find what it looked for");
    return position;
}

BUILTIN(find) {
    return search(run, self, args, false);
}

BUILTIN(rfind) {
    return search(run, self, args, true);
}

BUILTIN(text_index) {
    return must_be_found(run, search(run, self, args, false));
}

BUILTIN(text_rindex) {
    return must_be_found(run, search(run, self, args, true));
}

BUILTIN(text_count) {
    Str wanted = py_expect_string(run, args[0]), part;
    if (!window(run, self, args + 1, &part)) return int_value(0);
    if (!wanted.length) return int_value(py_char_count(part) + 1);
    int64_t count = 0;
    for (size_t at = 0; (at = py_find(part, wanted, at)) != NOT_FOUND; at += wanted.length) count++;
    run_spend(run, (size_t)count);
    return int_value(count);
}

BUILTIN(replace) {
    return string_like(self, py_replace(run, text_of(self), py_expect_string(run, args[0]),
                                        inserted(run, self, args[1]), py_int_or(run, args[2], -1)));
}

/* Strings: splitting and joining */

static Str separator_of(Run *run, Value value) {
    Str separator = py_expect_string(run, value);
    if (!separator.length) jinja_fail(run, "the separator is empty");
    return separator;
}

/* Cuts `text` in two at the first or last separator, or at one white space if that is empty. */
static bool cut(Run *run, Str text, Str separator, bool last, Str *before, Str *after) {
    size_t start = NOT_FOUND, end = 0;
    if (separator.length) {
        start = last ? py_find_last(run, text, separator) : py_find(text, separator, 0);
        end = start + separator.length;
    }
    for (size_t at = last ? text.length : 0; !separator.length && at != (last ? 0 : text.length);) {
        size_t from = at;
        if (!py_is_space(last ? py_previous_char(text, &at) : py_next_char(text, &at))) continue;
        start = last ? at : from;
        end = last ? from : at;
        break;
    }
    if (start == NOT_FOUND) return false;
    *before = str_part(text, 0, start);
    *after = str_from(text, end);
    return true;
}

static Value split_text(Run *run, Value self, const Value *args, bool from_end) {
    Str rest = text_of(self), separator = is_given(args[0]) ? separator_of(run, args[0]) : STR("");
    int64_t limit = py_int_or(run, args[1], -1);
    ValueList parts = {0};
    for (bool more = true; more;) {
        if (!separator.length) rest = py_strip_space(rest, from_end ? STRIP_RIGHT : STRIP_LEFT);
        if (!separator.length && !rest.length) break;
        Str part = rest;
        more =
            (int64_t)parts.count != limit &&
            cut(run, rest, separator, from_end, from_end ? &rest : &part, from_end ? &part : &rest);
        run_push(run, &parts, string_like(self, part));
    }
    return from_end ? py_slice(run, list_value(&parts), NONE, NONE, int_value(-1))
                    : list_value(&parts);
}

BUILTIN(split) {
    return split_text(run, self, args, false);
}

BUILTIN(rsplit) {
    return split_text(run, self, args, true);
}

static Value partition_text(Run *run, Value self, Value separator, bool last) {
    Str before = last ? STR("") : text_of(self), after = last ? text_of(self) : STR("");
    bool found = cut(run, text_of(self), separator_of(run, separator), last, &before, &after);
    Value *parts = jinja_alloc(run, 3, sizeof(Value));
    parts[0] = string_like(self, before);
    parts[1] = string_like(self, found ? text_of(separator) : STR(""));
    parts[2] = string_like(self, after);
    return array_value(VALUE_TUPLE, parts, 3);
}

BUILTIN(partition) {
    return partition_text(run, self, args[0], false);
}

BUILTIN(rpartition) {
    return partition_text(run, self, args[0], true);
}

BUILTIN(splitlines) {
    bool keep_ends = py_int_or(run, args[0], 0) != 0;
    ValueList lines = {0};
    for (Str rest = text_of(self); rest.length;)
        run_push(run, &lines, string_like(self, py_take_line(&rest, keep_ends)));
    return list_value(&lines);
}

BUILTIN(join) {
    Value items = py_list(run, args[0]);
    Builder out = {.run = run};
    run_spend(run, items.length);
    for (size_t i = 0; i < items.length; i++) {
        if (i) build(&out, text_of(self));
        build(&out, inserted(run, self, items.items[i]));
    }
    return string_like(self, built(&out));
}

BUILTIN(format) {
    if (self.markup) jinja_unsupported(run, "formatting with a string marked safe");
    return string_value(py_brace_format(run, text_of(self), args[0], args[1]));
}

const Builtin jinja_string_methods[] = {
    {"split", split, 0, 2, {"sep", "maxsplit"}},
    {"strip", strip, 0, 1, {0}},
    {"lstrip", lstrip, 0, 1, {0}},
    {"rstrip", rstrip, 0, 1, {0}},
    {"startswith", startswith, 1, 3, {0}},
    {"endswith", endswith, 1, 3, {0}},
    {"replace", replace, 2, 3, {0}},
    {"rsplit", rsplit, 0, 2, {"sep", "maxsplit"}},
    {"splitlines", splitlines, 0, 1, {"keepends"}},
    {"partition", partition, 1, 1, {0}},
    {"rpartition", rpartition, 1, 1, {0}},
    {"join", join, 1, 1, {0}},
    {"format", format, 0, VARIADIC, {0}},
    {"removeprefix", removeprefix, 1, 1, {0}},
    {"removesuffix", removesuffix, 1, 1, {0}},
    {"find", find, 1, 3, {0}},
    {"rfind", rfind, 1, 3, {0}},
    {"index", text_index, 1, 3, {0}},
    {"rindex", text_rindex, 1, 3, {0}},
    {"count", text_count, 1, 3, {0}},
    {"lower", lower, 0, 0, {0}},
    {"upper", upper, 0, 0, {0}},
    {"capitalize", capitalize, 0, 0, {0}},
    {"title", title, 0, 0, {0}},
    {"swapcase", swapcase, 0, 0, {0}},
    {"casefold", casefold, 0, 0, {0}},
    {"center", center, 1, 2, {0}},
    {"ljust", ljust, 1, 2, {0}},
    {"rjust", rjust, 1, 2, {0}},
    {"zfill", zfill, 1, 1, {0}},
    {"isspace", all_space, 0, 0, {0}},
    {"isalpha", all_alpha, 0, 0, {0}},
    {"isalnum", all_alnum, 0, 0, {0}},
    {"isdecimal", all_decimal, 0, 0, {0}},
    {"isdigit", all_digit, 0, 0, {0}},
    {"isnumeric", all_numeric, 0, 0, {0}},
    {"isascii", all_ascii, 0, 0, {0}},
    {"isprintable", all_printable, 0, 0, {0}},
    {"islower", all_lower, 0, 0, {0}},
    {"isupper", all_upper, 0, 0, {0}},
    {.name = "encode"},
    {.name = "expandtabs"},
    {.name = "format_map"},
    {.name = "isidentifier"},
    {.name = "istitle"},
    {.name = "maketrans"},
    {.name = "translate"},
    {0},
};

/* Lists, tuples and dicts */

BUILTIN(copy) {
    return self;
}

BUILTIN(array_count) {
    int64_t count = 0;
    run_spend(run, self.length);
    for (size_t i = 0; i < self.length; i++) count += py_equal(run, self.items[i], args[0]);
    return int_value(count);
}

BUILTIN(array_index) {
    int64_t start = py_int_or(run, args[1], 0), end = py_int_or(run, args[2], self.length);
    if (start < 0) start = max_i64(start + self.length, 0);
    end = end < 0 ? end + self.length : min_i64(end, self.length);
    run_spend(run, self.length);
    for (int64_t i = start; i < end; i++)
        if (py_equal(run, self.items[i], args[0])) return int_value(i);
    return must_be_found(run, int_value(-1));
}

const Builtin jinja_array_methods[] = {
    {"count", array_count, 1, 1, {0}},
    {"index", array_index, 1, 3, {0}},
    {"copy", copy, 0, 0, {0}},
    {0},
};

BUILTIN(get) {
    py_expect_hashable(run, args[0]);
    const Value *found = py_dict_find(run, self, args[0]);
    return found ? *found : args[1].kind == VALUE_ABSENT ? NONE : args[1];
}

BUILTIN(items) {
    return py_dict_view(run, self, VALUE_ITEMS);
}

BUILTIN(keys) {
    return py_dict_view(run, self, VALUE_KEYS);
}

BUILTIN(values) {
    return py_dict_view(run, self, VALUE_VALUES);
}

const Builtin jinja_dict_methods[] = {
    {"get", get, 1, 2, {0}},
    {"items", items, 0, 0, {0}},
    {"keys", keys, 0, 0, {0}},
    {"values", values, 0, 0, {0}},
    {"copy", copy, 0, 0, {0}},
    {.name = "fromkeys"},
    {0},
};
