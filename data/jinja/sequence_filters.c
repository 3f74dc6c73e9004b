/* The filters that work on lists, dicts and other things to loop over. */
#include "data/jinja/builtins.h"
#include "data/jinja/text.h"

/* Follows an `attribute` argument, such as "function.name" or 0. */
static Value follow(Run *run, Value item, Value path, Value fallback) {
    if (!is_given(path)) return item;
    for (bool more = true; more;) {
        Value key = path;
        more = false;
        if (path.kind == VALUE_STRING) {
            size_t dot = py_find(text_of(path), STR("."), 0);
            more = dot != NOT_FOUND;
            if (more) key.length = (uint32_t)dot;
            if (more) path = string_value(str_from(text_of(path), dot + 1));
            if (is_digit(str_at(text_of(key), 0)) &&
                !py_strip_chars(run, text_of(key), STR("0123456789"), STRIP_LEFT).length)
                py_parse_int(run, text_of(key), 10, &key);
        }
        run_spend(run, 1);
        item = py_item(run, item, key);
        if (item.kind == VALUE_UNDEFINED && is_given(fallback)) item = fallback;
    }
    return item;
}

static Value sort_key(Run *run, Value item, Value path, Value case_sensitive) {
    Value key = follow(run, item, path, NONE);
    if (key.kind != VALUE_STRING || py_truth(case_sensitive)) return key;
    return string_value(py_recase(run, text_of(key), CASE_LOWER));
}

/* Generators. Nothing is looked at, arguments included, before the first item is asked for. */

typedef struct Stream Stream;
/* Turns an item of the source into one of the result, or says to skip it. */
typedef bool StreamStep(Run *run, Stream *stream, Value *item);

struct Stream {
    Generator generator;
    BuiltinCode *open; /* gives the source */
    StreamStep *step;  /* may be NULL */
    Value subject, args[2];
    Iterator source;
    EntryList seen;
};

static bool stream_next(Run *run, Generator *generator, Value *item) {
    Stream *stream = (Stream *)generator;
    if (stream->source.over.kind == VALUE_ABSENT)
        stream->source = py_iterate(run, stream->open(run, stream->subject, stream->args));
    while (py_next(run, &stream->source, item))
        if (!stream->step || stream->step(run, stream, item)) return true;
    return false;
}

static Value stream_of(Run *run, Value subject, const Value *args, BuiltinCode *open,
                       StreamStep *step) {
    Stream *stream = jinja_alloc(run, 1, sizeof(Stream));
    *stream = (Stream){{stream_next}, open, step, subject, .args = {args[0], args[1]}};
    return (Value){.kind = VALUE_GENERATOR, .generator = &stream->generator};
}

BUILTIN(itself) {
    return self;
}

BUILTIN(itself_or_empty) {
    return py_truth(self) ? self : array_value(VALUE_LIST, NULL, 0);
}

static Arguments arguments_after(const Stream *stream, size_t used) {
    Value all = stream->args[0];
    return (Arguments){array_value(VALUE_TUPLE, all.items + used, all.length - used),
                       stream->args[1]};
}

BUILTIN(attribute_of) {
    return follow(run, self, args[0], args[1]);
}

static bool map_step(Run *run, Stream *stream, Value *item) {
    static const Builtin by_attribute = {"map", attribute_of, 1, 2, {"attribute", "default"}};
    Value positional = stream->args[0];
    if (!positional.length) {
        *item =
            jinja_call_builtin(run, &by_attribute, *item, (Arguments){positional, stream->args[1]});
        return true;
    }
    Str name = py_expect_string(run, positional.items[0]);
    const Builtin *filter = jinja_find_filter(name);
    if (!filter) jinja_fail_no_filter(run, name);
    *item = jinja_call_builtin(run, filter, *item, arguments_after(stream, 1));
    return true;
}

static bool passes(Run *run, const Stream *stream, Value item, bool by_attribute) {
    Value positional = stream->args[0];
    if (by_attribute && !positional.length)
        jinja_fail(run, "the attribute to select by is missing");
    if (by_attribute) item = follow(run, item, positional.items[0], NONE);
    size_t test_at = by_attribute;
    if (positional.length == test_at) return py_truth(item);
    Str name = py_expect_string(run, positional.items[test_at]);
    const Builtin *test = jinja_find_builtin(jinja_tests, name);
    if (!test) jinja_fail_no_test(run, name);
    return py_truth(jinja_call_builtin(run, test, item, arguments_after(stream, test_at + 1)));
}

#define SELECTION(name, by_attribute, wanted)                                                      \
    static bool name##_step(Run *run, Stream *stream, Value *item) {                               \
        return passes(run, stream, *item, by_attribute) == (wanted);                               \
    }                                                                                              \
    BUILTIN(name) {                                                                                \
        return stream_of(run, self, args, itself_or_empty, name##_step);                           \
    }
SELECTION(select_items, false, true)
SELECTION(reject_items, false, false)
SELECTION(selectattr, true, true)
SELECTION(rejectattr, true, false)

BUILTIN(map) {
    return stream_of(run, self, args, itself_or_empty, map_step);
}

static bool unique_step(Run *run, Stream *stream, Value *item) {
    size_t before = stream->seen.count;
    py_dict_set(run, &stream->seen, sort_key(run, *item, stream->args[1], stream->args[0]), NONE);
    return stream->seen.count > before;
}

BUILTIN(unique) {
    return stream_of(run, self, args, itself, unique_step);
}

BUILTIN(pairs) {
    return self.kind == VALUE_UNDEFINED ? self : py_dict_view(run, self, VALUE_ITEMS);
}

BUILTIN(items) {
    return stream_of(run, self, args, pairs, NULL);
}

static Value padded_part(Run *run, Value list, int64_t start, int64_t count, int64_t size,
                         Value fill) {
    Value part = py_slice(run, list, int_value(start), int_value(start + count), NONE);
    if (!is_given(fill)) return part;
    Value padding = py_arithmetic(run, OP_MULTIPLY, array_value(VALUE_LIST, &fill, 1),
                                  int_value(size - part.length));
    return py_arithmetic(run, OP_ADD, part, padding);
}

static int64_t part_count(Run *run, Value count) {
    if (!is_integer(count) || count.integer < 1 || count.integer > JINJA_MAX_RANGE)
        jinja_unsupported(run, "a count of parts outside 1 to %d", JINJA_MAX_RANGE);
    return count.integer;
}

BUILTIN(batches) {
    Value list = py_list(run, self);
    int64_t size = part_count(run, args[0]);
    ValueList parts = {0};
    for (int64_t start = 0; start < list.length; start += size)
        run_push(run, &parts, padded_part(run, list, start, size, size, args[1]));
    return list_value(&parts);
}

BUILTIN(batch) {
    return stream_of(run, self, args, batches, NULL);
}

BUILTIN(columns) {
    Value list = py_list(run, self);
    int64_t count = part_count(run, args[0]), size = list.length / count,
            longer = list.length % count;
    ValueList parts = {0};
    for (int64_t i = 0; i < count; i++)
        run_push(run, &parts,
                 padded_part(run, list, i * size + min_i64(i, longer), size + (i < longer),
                             size + 1, args[1]));
    return list_value(&parts);
}

BUILTIN(slice) {
    return stream_of(run, self, args, columns, NULL);
}

BUILTIN(reverse) {
    bool is_text = self.kind == VALUE_STRING;
    Value reversed = py_slice(run, is_text ? self : py_list(run, self), NONE, NONE, int_value(-1));
    return is_text || self.kind == VALUE_GENERATOR ? reversed
                                                   : stream_of(run, reversed, args, itself, NULL);
}

/* Order */

/* A stable merge sort by key. */
static void sort_entries(Run *run, Entry *entries, size_t count, bool descending) {
    Entry *merged = jinja_alloc(run, count, sizeof(Entry));
    for (size_t width = 1; width < count; width *= 2) {
        run_spend(run, count);
        for (size_t start = 0, middle = width; middle < count;
             start += 2 * width, middle += 2 * width) {
            size_t left = start, right = middle,
                   end = middle + width < count ? middle + width : count;
            for (size_t i = start; i < end; i++) {
                bool take_right =
                    left == middle ||
                    (right < end && py_compare(run, descending ? OP_GREATER : OP_LESS,
                                               entries[right].key, entries[left].key));
                merged[i] = entries[take_right ? right++ : left++];
            }
            memcpy(entries + start, merged + start, (end - start) * sizeof(Entry));
        }
    }
}

static Value sorted_values(Run *run, EntryList *keyed, Value reverse_order) {
    sort_entries(run, keyed->items, keyed->count, py_int_or(run, reverse_order, 0) != 0);
    return py_list(run, py_dict_view(run, dict_value(keyed), VALUE_VALUES));
}

Value jinja_sort_by_key(Run *run, Value dict) {
    EntryList copy = {0};
    for (size_t i = 0; i < dict.length; i++) run_push(run, &copy, dict.entries[i]);
    sort_entries(run, copy.items, copy.count, false);
    return dict_value(&copy);
}

/* `paths` may name several attributes, with commas between them. */
static Value sort_keys(Run *run, Value item, Value paths, Value case_sensitive) {
    ValueList keys = {0};
    for (size_t comma; paths.kind == VALUE_STRING &&
                       (comma = py_find(text_of(paths), STR(","), 0)) != NOT_FOUND;) {
        Value path = string_value(str_part(text_of(paths), 0, comma));
        run_push(run, &keys, sort_key(run, item, path, case_sensitive));
        paths = string_value(str_from(text_of(paths), comma + 1));
    }
    run_push(run, &keys, sort_key(run, item, paths, case_sensitive));
    return list_value(&keys);
}

BUILTIN(sort) {
    EntryList keyed = {0};
    Iterator iterator = py_iterate(run, self);
    for (Value item; py_next(run, &iterator, &item);)
        run_push(run, &keyed, (Entry){sort_keys(run, item, args[2], args[1]), item});
    return sorted_values(run, &keyed, args[0]);
}

BUILTIN(dictsort) {
    Str by = args[1].kind == VALUE_ABSENT ? STR("key") : py_expect_string(run, args[1]);
    if (!jinja_word_in(by, "key value")) jinja_fail(run, "dictsort sorts by 'key' or 'value'");
    EntryList keyed = {0};
    Iterator iterator = py_iterate(run, py_dict_view(run, self, VALUE_ITEMS));
    for (Value pair; py_next(run, &iterator, &pair);)
        run_push(run, &keyed,
                 (Entry){sort_key(run, pair, int_value(str_is(by, "value")), args[0]), pair});
    return sorted_values(run, &keyed, args[2]);
}

static Value extreme(Run *run, Value iterable, const Value *args, Operator beats) {
    Entry best = {.value = undefined_value(STR("the min or max of nothing"))};
    Iterator iterator = py_iterate(run, iterable);
    for (Value item; py_next(run, &iterator, &item);) {
        Value key = sort_key(run, item, args[1], args[0]);
        if (best.key.kind == VALUE_ABSENT || py_compare(run, beats, key, best.key))
            best = (Entry){key, item};
    }
    return best.value;
}

BUILTIN(minimum) {
    return extreme(run, self, args, OP_LESS);
}

BUILTIN(maximum) {
    return extreme(run, self, args, OP_GREATER);
}

/* Reductions */

BUILTIN(length) {
    return int_value(py_length(run, self));
}

BUILTIN(list) {
    return py_list(run, self);
}

BUILTIN(first) {
    Iterator iterator = py_iterate(run, self);
    Value item;
    return py_next(run, &iterator, &item) ? item : undefined_value(STR("the first of nothing"));
}

BUILTIN(last) {
    if (!py_length(run, self)) return undefined_value(STR("the last of nothing"));
    return py_item(run, self.kind == VALUE_STRING ? self : py_list(run, self), int_value(-1));
}

BUILTIN(join) {
    Str separator = args[0].kind == VALUE_ABSENT ? STR("") : py_str(run, args[0]);
    Builder out = {.run = run};
    Iterator iterator = py_iterate(run, self);
    Value item;
    for (size_t i = 0; py_next(run, &iterator, &item); i++) {
        if (i) build(&out, separator);
        build(&out, py_str(run, follow(run, item, args[1], NONE)));
    }
    return string_value(built(&out));
}

BUILTIN(sum) {
    Value total = args[1].kind == VALUE_ABSENT ? int_value(0) : args[1];
    if (total.kind == VALUE_STRING) jinja_fail(run, "sum cannot add strings; use join");
    Iterator iterator = py_iterate(run, self);
    for (Value item; py_next(run, &iterator, &item);)
        total = py_arithmetic(run, OP_ADD, total, follow(run, item, args[0], NONE));
    return total;
}

const Builtin jinja_sequence_filters[] = {
    {"batch", batch, 1, 2, {"linecount", "fill_with"}},
    {"count", length, 0, 0, {0}},
    {"dictsort", dictsort, 0, 3, {"case_sensitive", "by", "reverse"}},
    {"first", first, 0, 0, {0}},
    {"items", items, 0, 0, {0}},
    {"join", join, 0, 2, {"d", "attribute"}},
    {"last", last, 0, 0, {0}},
    {"length", length, 0, 0, {0}},
    {"list", list, 0, 0, {0}},
    {"map", map, 0, VARIADIC, {0}},
    {"max", maximum, 0, 2, {"case_sensitive", "attribute"}},
    {"min", minimum, 0, 2, {"case_sensitive", "attribute"}},
    {"reject", reject_items, 0, VARIADIC, {0}},
    {"rejectattr", rejectattr, 0, VARIADIC, {0}},
    {"reverse", reverse, 0, 0, {0}},
    {"select", select_items, 0, VARIADIC, {0}},
    {"selectattr", selectattr, 0, VARIADIC, {0}},
    {"slice", slice, 1, 2, {"slices", "fill_with"}},
    {"sort", sort, 0, 3, {"reverse", "case_sensitive", "attribute"}},
    {"sum", sum, 0, 2, {"attribute", "start"}},
    {"unique", unique, 0, 2, {"case_sensitive", "attribute"}},
    {0},
};
