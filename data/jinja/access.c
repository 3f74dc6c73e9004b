/* Attributes, items and slices, as Jinja2's immutable sandbox gives them. */
#include "data/jinja/builtins.h"
#include "data/jinja/loop.h"
#include "data/jinja/text.h"

/* Attributes that Python has and we lack, which must not pass for undefined ones. */
static const char *missing_attributes(Value object) {
    switch (object.kind) {
    case VALUE_BOOL:
    case VALUE_INT:
    case VALUE_BIG_INT:
        return "real imag numerator denominator conjugate bit_length bit_count to_bytes "
               "from_bytes as_integer_ratio is_integer";
    case VALUE_FLOAT: return "real imag conjugate as_integer_ratio is_integer hex fromhex";
    case VALUE_STRING: return object.markup ? "escape unescape striptags" : "";
    case VALUE_RANGE: return "start stop step";
    case VALUE_KEYS:
    case VALUE_ITEMS: return "mapping isdisjoint";
    case VALUE_VALUES: return "mapping";
    case VALUE_GENERATOR: return "send throw close gi_running gi_suspended gi_yieldfrom";
    case VALUE_MACRO: return "name arguments catch_kwargs catch_varargs caller explicit_caller";
    case VALUE_FUNCTION: return "fromkeys sep used";
    default: return "";
    }
}

/* The sandbox hides these, and a key of the same name with them. */
static bool changes_dict(Str name) {
    return str_is(name, "pop") || str_is(name, "popitem") || str_is(name, "update") ||
           str_is(name, "clear") || str_is(name, "setdefault");
}

static const Builtin *find_method(Value object, Str name) {
    if (object.kind == VALUE_DICT) return jinja_find_builtin(jinja_dict_methods, name);
    if (object.kind == VALUE_STRING) return jinja_find_builtin(jinja_string_methods, name);
    if (!is_indexed(object) || (object.kind != VALUE_LIST && str_is(name, "copy"))) return NULL;
    return jinja_find_builtin(jinja_array_methods, name);
}

/* Python's getattr; absent if there is none. */
static Value find_attribute(Run *run, Value object, Str name) {
    if (object.kind == VALUE_LOOP) return jinja_loop_attribute(run, object, name);
    if (object.kind == VALUE_NAMESPACE) {
        const Value *found = py_dict_find(run, dict_value(object.attributes), string_value(name));
        return found ? *found : (Value){0};
    }
    if (object.kind == VALUE_UNDEFINED)
        jinja_fail(run, "'%.*s' is undefined, so it has no '%.*s'", SHOWN(text_of(object)),
                   SHOWN(name));
    const Builtin *method = find_method(object, name);
    if (method) return jinja_function(run, method, object);
    if (object.kind == VALUE_DICT && changes_dict(name)) return undefined_value(name);
    if (jinja_word_in(name, missing_attributes(object)))
        jinja_unsupported(run, "the attribute '%.*s' of %s", SHOWN(name), py_type_name(object));
    return (Value){0};
}

Value py_attribute_only(Run *run, Value object, Str name) {
    Value found = find_attribute(run, object, name);
    return found.kind == VALUE_ABSENT ? undefined_value(name) : found;
}

Value py_attribute(Run *run, Value object, Str name) {
    Value found = find_attribute(run, object, name);
    if (found.kind != VALUE_ABSENT) return found;
    const Value *item =
        object.kind == VALUE_DICT ? py_dict_find(run, object, string_value(name)) : NULL;
    return item ? *item : undefined_value(name);
}

static Value element(Run *run, Value object, int64_t index) {
    int64_t length = py_length(run, object);
    if (index < -length || index >= length) {
        Builder name = {.run = run};
        jinja_build_format(&name, "element %lld of %s", (long long)index, py_type_name(object));
        return undefined_value(built(&name));
    }
    if (index < 0) index += length;
    if (object.kind != VALUE_STRING) return object.items[index];
    Str rest = str_from(text_of(object), py_char_offset(text_of(object), index));
    return string_like(object, str_part(rest, 0, py_char_offset(rest, 1)));
}

Value py_item(Run *run, Value object, Value key) {
    if (object.kind == VALUE_DICT) {
        const Value *item = py_dict_find(run, object, key);
        if (item) return *item;
    }
    if (key.kind == VALUE_STRING) return py_attribute_only(run, object, text_of(key));
    if (object.kind == VALUE_UNDEFINED) py_wrong_type(run, object, "a list or a dict");
    if (is_integer(key) && (is_indexed(object) || object.kind == VALUE_STRING))
        return element(run, object, key.integer);
    return undefined_value(STR("item"));
}

static int64_t slice_bound(Run *run, Value bound, int64_t length, int64_t step, int64_t if_none) {
    if (!is_given(bound)) return if_none;
    int64_t index = py_expect_int(run, bound);
    if (index < 0) return max_i64(index + length, step < 0 ? -1 : 0);
    return min_i64(index, step < 0 ? length - 1 : length);
}

static Value slice_array(Run *run, Value array, int64_t first, int64_t count, int64_t step) {
    if (step == 1 && count) return array_value(array.kind, array.items + first, (size_t)count);
    Value *items = jinja_alloc(run, (size_t)count, sizeof(Value));
    for (int64_t i = 0; i < count; i++) items[i] = array.items[first + i * step];
    return array_value(array.kind, items, (size_t)count);
}

static Str slice_text(Run *run, Str text, int64_t first, int64_t count, int64_t step) {
    if (step == 1) {
        Str rest = str_from(text, py_char_offset(text, first));
        return str_part(rest, 0, py_char_offset(rest, count));
    }
    Value chars = py_list(run, string_value(text));
    Builder out = {.run = run};
    for (int64_t i = 0; i < count; i++) build(&out, text_of(chars.items[first + i * step]));
    return built(&out);
}

bool py_can_slice(Value object, const Value bounds[static 3]) {
    for (int i = 0; i < 3; i++)
        if (is_given(bounds[i]) && !is_integer(bounds[i])) return false;
    return is_indexed(object) || object.kind == VALUE_STRING;
}

Value py_slice(Run *run, Value object, Value start, Value stop, Value step_value) {
    if (!is_indexed(object) && object.kind != VALUE_STRING)
        py_wrong_type(run, object, "a list or a string to slice");
    int64_t length = py_length(run, object);
    int64_t step = is_given(step_value) ? max_i64(py_expect_int(run, step_value), -INT64_MAX) : 1;
    if (step == 0) jinja_fail(run, "a slice's step cannot be zero");
    int64_t first = slice_bound(run, start, length, step, step < 0 ? length - 1 : 0);
    int64_t end = slice_bound(run, stop, length, step, step < 0 ? -1 : length);
    int64_t span = step < 0 ? first - end : end - first;
    int64_t count = span > 0 ? (span - 1) / llabs(step) + 1 : 0;
    if (object.kind != VALUE_STRING) return slice_array(run, object, first, count, step);
    return string_like(object, slice_text(run, text_of(object), first, count, step));
}
