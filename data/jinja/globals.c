/* The functions that every template can call: Jinja's own, and those that transformers adds. */
#include "data/jinja/builtins.h"

BUILTIN(range) {
    bool only_stop = args[1].kind == VALUE_ABSENT;
    int64_t start = only_stop ? 0 : py_expect_int(run, args[0]);
    int64_t stop = py_expect_int(run, args[only_stop ? 0 : 1]), step = py_int_or(run, args[2], 1);
    if (step == 0) jinja_fail(run, "a range's step cannot be zero");
    ValueList numbers = {0};
    for (int64_t at = start; step > 0 ? at < stop : at > stop;) {
        if (numbers.count == JINJA_MAX_RANGE)
            jinja_fail(run, "a range may hold at most %d numbers", JINJA_MAX_RANGE);
        run_push(run, &numbers, int_value(at));
        if (__builtin_add_overflow(at, step, &at)) break;
    }
    return array_value(VALUE_RANGE, numbers.items, numbers.count);
}

/* As Python's dict(): a dict or a list of pairs, then keywords. */
static EntryList *gather(Run *run, Value positional, Value keywords) {
    if (positional.length > 1)
        jinja_fail(run, "dict and namespace take one unnamed argument at most");
    EntryList *entries = RUN_NEW(run, EntryList);
    if (positional.length) {
        Value source = positional.items[0];
        if (source.kind == VALUE_UNDEFINED) py_wrong_type(run, source, "a dict");
        Iterator pairs = py_iterate(
            run, source.kind == VALUE_DICT ? py_dict_view(run, source, VALUE_ITEMS) : source);
        for (Value pair; py_next(run, &pairs, &pair);) {
            pair = py_list(run, pair);
            if (pair.length != 2) jinja_fail(run, "a dict is made from pairs");
            py_dict_set(run, entries, pair.items[0], pair.items[1]);
        }
    }
    for (size_t i = 0; i < keywords.length; i++)
        py_dict_set(run, entries, keywords.entries[i].key, keywords.entries[i].value);
    return entries;
}

BUILTIN(dict) {
    return dict_value(gather(run, args[0], args[1]));
}

void jinja_check_attribute_name(Run *run, Value name) {
    if (name.kind == VALUE_STRING && str_at(text_of(name), 0) == '_')
        jinja_fail(run, "a namespace cannot hold '%.*s', which starts with '_'",
                   SHOWN(text_of(name)));
}

BUILTIN(namespace) {
    EntryList *attributes = gather(run, args[0], args[1]);
    for (size_t i = 0; i < attributes->count; i++)
        jinja_check_attribute_name(run, attributes->items[i].key);
    return (Value){.kind = VALUE_NAMESPACE, .attributes = attributes};
}

/* `self` is a pair: what to give now, and what to give from then on. */
BUILTIN(next_separator) {
    Value *pair = (Value *)self.items, now = pair[0];
    pair[0] = pair[1];
    return now;
}

BUILTIN(joiner) {
    static const Builtin call = {"joiner", next_separator, 0, 0, {0}};
    Value separator = args[0].kind == VALUE_ABSENT ? string_value(STR(", ")) : args[0];
    return jinja_function(run, &call, py_pair(run, string_value(STR("")), separator));
}

BUILTIN(raise_exception) {
    Str message = py_str(run, args[0]);
    jinja_fail(run, "%.*s", (int)message.length, message.bytes);
}

/* Python's clock here has no zone, and ours has no fraction of a second. */
static const char *c_time_format(Run *run, Str pattern) {
    Builder out = {.run = run};
    for (size_t i = 0; i < pattern.length; i++) {
        size_t start = i;
        char code =
            (char)(pattern.bytes[i] == '%' && i + 1 < pattern.length ? pattern.bytes[++i] : 0);
        if (code == 'f') build(&out, STR("000000"));
        if (!is_one_of(code, "fzZ")) build(&out, str_part(pattern, start, i + 1));
    }
    return jinja_c_string(run, built(&out));
}

BUILTIN(strftime_now) {
    const char *pattern = c_time_format(run, py_expect_string(run, args[0]));
    struct tm time;
    if (!localtime_r(&run->now, &time)) jinja_fail(run, "the date is out of range");
    size_t room = 256 + 32 * strlen(pattern);
    char *text = jinja_alloc(run, room, 1);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" /* strftime has no arguments to mismatch */
    return string_value((Str){text, strftime(text, room, pattern, &time)});
#pragma GCC diagnostic pop
}

const Builtin jinja_globals[] = {
    {"range", range, 1, 3, {0}},
    {"dict", dict, 0, VARIADIC, {0}},
    {"namespace", namespace, 0, VARIADIC, {0}},
    {"joiner", joiner, 0, 1, {"sep"}},
    {"raise_exception", raise_exception, 1, 1, {"message"}},
    {"strftime_now", strftime_now, 1, 1, {"format"}},
    {.name = "cycler"},
    {.name = "lipsum"},
    {0},
};
