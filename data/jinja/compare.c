/* Equality, order and membership. */
#include "data/jinja/text.h"
#include "data/jinja/value.h"

const char *const py_operator_signs[] = {"+",  "-",  "*", "/",  "//", "%",  "**", "~",
                                         "==", "!=", "<", "<=", ">",  ">=", "in", "not in"};

typedef enum { BELOW = -1, SAME = 0, ABOVE = 1, UNORDERED = 2 } Order;

#define ORDER_OF(a, b) ((a) < (b) ? BELOW : (a) > (b) ? ABOVE : (a) == (b) ? SAME : UNORDERED)

/* UTF-8 sorts as its code points do. */
static Order order_strings(Run *run, Str a, Str b) {
    size_t shared = a.length < b.length ? a.length : b.length;
    run_scan(run, shared);
    int sign = memcmp(a.bytes, b.bytes, shared);
    return sign ? ORDER_OF(sign, 0) : ORDER_OF(a.length, b.length);
}

/* A long double holds every 64-bit integer and every double exactly. */
static long double widen(Value number) {
    if (number.kind == VALUE_BIG_INT) return strtold(number.bytes, NULL);
    return is_integer(number) ? (long double)number.integer : number.real;
}

static Order order_numbers(Run *run, Value a, Value b) {
    if (is_integer(a) && is_integer(b)) return ORDER_OF(a.integer, b.integer);
    long double x = widen(a), y = widen(b);
    if (x != y || (a.kind != VALUE_BIG_INT && b.kind != VALUE_BIG_INT)) return ORDER_OF(x, y);
    if (a.kind != b.kind)
        jinja_unsupported(run, "comparing an integer past 64 bits with so close a float");
    if (a.length != b.length) return (a.length < b.length) == (x > 0) ? BELOW : ABOVE;
    return x > 0 ? order_strings(run, text_of(a), text_of(b))
                 : order_strings(run, text_of(b), text_of(a));
}

static bool is_set_like(Value value) {
    return value.kind == VALUE_KEYS || value.kind == VALUE_ITEMS;
}

static bool contains(Run *run, Value container, Value item) {
    if (container.kind == VALUE_STRING) {
        if (item.kind != VALUE_STRING) py_wrong_type(run, item, "a string to look for in a string");
        run_scan(run, container.length);
        return py_find(text_of(container), text_of(item), 0) != NOT_FOUND;
    }
    if (container.kind == VALUE_DICT || container.kind == VALUE_KEYS) py_expect_hashable(run, item);
    if (container.kind == VALUE_DICT) return py_dict_find(run, container, item) != NULL;
    Iterator iterator = py_iterate(run, container);
    for (Value candidate; py_next(run, &iterator, &candidate);)
        if (py_equal(run, candidate, item)) return true;
    return false;
}

static bool equal_contents(Run *run, Value a, Value b) {
    bool equal = a.length == b.length;
    run_enter(run);
    for (size_t i = 0; equal && i < a.length; i++) {
        run_spend(run, 1);
        if (a.kind == VALUE_DICT) {
            const Value *other = py_dict_find(run, b, a.entries[i].key);
            equal = other && py_equal(run, a.entries[i].value, *other);
        } else {
            equal = is_set_like(a) ? contains(run, b, a.items[i])
                                   : py_equal(run, a.items[i], b.items[i]);
        }
    }
    run_leave(run);
    return equal;
}

bool py_equal(Run *run, Value a, Value b) {
    if (a.kind == VALUE_STRING && b.kind == VALUE_STRING)
        return a.length == b.length && order_strings(run, text_of(a), text_of(b)) == SAME;
    if (is_number(a) && is_number(b)) return order_numbers(run, a, b) == SAME;
    if (is_set_like(a) && is_set_like(b)) return equal_contents(run, a, b);
    if (a.kind != b.kind) return false;
    if (a.kind <= VALUE_NONE) return true;
    if (is_indexed(a) || a.kind == VALUE_DICT) return equal_contents(run, a, b);
    if (a.kind == VALUE_FUNCTION) jinja_unsupported(run, "comparing functions");
    return a.items == b.items;
}

static Order order(Run *run, Operator op, Value a, Value b);

static Order order_arrays(Run *run, Operator op, Value a, Value b) {
    size_t i = 0;
    while (i < a.length && i < b.length && py_equal(run, a.items[i], b.items[i])) i++;
    run_spend(run, i);
    if (i == a.length || i == b.length) return ORDER_OF(a.length, b.length);
    run_enter(run);
    Order result = order(run, op, a.items[i], b.items[i]);
    run_leave(run);
    return result;
}

static Order order(Run *run, Operator op, Value a, Value b) {
    if (is_number(a) && is_number(b)) return order_numbers(run, a, b);
    if (a.kind == b.kind && a.kind == VALUE_STRING)
        return order_strings(run, text_of(a), text_of(b));
    if (a.kind == b.kind && (a.kind == VALUE_LIST || a.kind == VALUE_TUPLE))
        return order_arrays(run, op, a, b);
    if (is_set_like(a) && is_set_like(b)) jinja_unsupported(run, "comparing dict views as sets");
    if (a.kind == VALUE_UNDEFINED || b.kind == VALUE_UNDEFINED)
        py_wrong_type(run, a.kind == VALUE_UNDEFINED ? a : b, "a value");
    jinja_fail(run, "'%s' cannot compare %s with %s", py_operator_signs[op], py_type_name(a),
               py_type_name(b));
}

bool py_compare(Run *run, Operator op, Value a, Value b) {
    if (op == OP_EQUAL || op == OP_NOT_EQUAL) return py_equal(run, a, b) == (op == OP_EQUAL);
    if (op == OP_IN || op == OP_NOT_IN) return contains(run, b, a) == (op == OP_IN);
    switch (order(run, op, a, b)) {
    case BELOW: return op == OP_LESS || op == OP_LESS_EQUAL;
    case SAME: return op == OP_LESS_EQUAL || op == OP_GREATER_EQUAL;
    case ABOVE: return op == OP_GREATER || op == OP_GREATER_EQUAL;
    default: return false;
    }
}
