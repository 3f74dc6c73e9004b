/* What may follow `is`. */
#include "data/jinja/builtins.h"

#define TEST(name, condition)                                                                      \
    BUILTIN(name) {                                                                                \
        return bool_value(condition);                                                              \
    }

static bool leaves(Run *run, Value number, Value divisor, int remainder) {
    return py_equal(run, py_arithmetic(run, OP_MODULO, number, divisor), int_value(remainder));
}

/* Python's `is`, where the answer does not depend on how the interpreter shares objects. */
static bool is_same(Run *run, Value a, Value b) {
    if (a.kind != b.kind) return false;
    if (a.kind == VALUE_UNDEFINED || (py_equal(run, a, b) && a.kind > VALUE_BOOL))
        jinja_unsupported(run, "sameas on %s", py_type_name(a));
    return py_equal(run, a, b);
}

TEST(defined, self.kind != VALUE_UNDEFINED)
TEST(undefined, self.kind == VALUE_UNDEFINED)
TEST(none, self.kind == VALUE_NONE)
TEST(boolean, self.kind == VALUE_BOOL)
TEST(is_true, self.kind == VALUE_BOOL && self.integer)
TEST(is_false, self.kind == VALUE_BOOL && !self.integer)
TEST(integer, self.kind == VALUE_INT || self.kind == VALUE_BIG_INT)
TEST(real, self.kind == VALUE_FLOAT)
TEST(number, is_number(self))
TEST(string, self.kind == VALUE_STRING)
TEST(mapping, self.kind == VALUE_DICT)
TEST(sequence, is_sized(self) && (is_indexed(self) || !is_array(self)))
TEST(iterable, is_sized(self) || self.kind == VALUE_GENERATOR || self.kind == VALUE_LOOP)
TEST(callable, self.kind == VALUE_UNDEFINED || self.kind >= VALUE_LOOP)
TEST(escaped, self.markup)
TEST(lower, jinja_is_all_case(py_str(run, self), false))
TEST(upper, jinja_is_all_case(py_str(run, self), true))
TEST(odd, leaves(run, self, int_value(2), 1))
TEST(even, leaves(run, self, int_value(2), 0))
TEST(divisibleby, leaves(run, self, args[0], 0))
TEST(sameas, is_same(run, self, args[0]))
TEST(within, py_compare(run, OP_IN, self, args[0]))
TEST(equal, py_compare(run, OP_EQUAL, self, args[0]))
TEST(not_equal, py_compare(run, OP_NOT_EQUAL, self, args[0]))
TEST(less, py_compare(run, OP_LESS, self, args[0]))
TEST(less_equal, py_compare(run, OP_LESS_EQUAL, self, args[0]))
TEST(greater, py_compare(run, OP_GREATER, self, args[0]))
TEST(greater_equal, py_compare(run, OP_GREATER_EQUAL, self, args[0]))

const Builtin jinja_tests[] = {
    {"defined", defined, 0, 0, {0}},
    {"undefined", undefined, 0, 0, {0}},
    {"none", none, 0, 0, {0}},
    {"boolean", boolean, 0, 0, {0}},
    {"true", is_true, 0, 0, {0}},
    {"false", is_false, 0, 0, {0}},
    {"integer", integer, 0, 0, {0}},
    {"float", real, 0, 0, {0}},
    {"number", number, 0, 0, {0}},
    {"string", string, 0, 0, {0}},
    {"mapping", mapping, 0, 0, {0}},
    {"sequence", sequence, 0, 0, {0}},
    {"iterable", iterable, 0, 0, {0}},
    {"callable", callable, 0, 0, {0}},
    {"escaped", escaped, 0, 0, {0}},
    {"lower", lower, 0, 0, {0}},
    {"upper", upper, 0, 0, {0}},
    {"odd", odd, 0, 0, {0}},
    {"even", even, 0, 0, {0}},
    {"divisibleby", divisibleby, 1, 1, {"num"}},
    {"sameas", sameas, 1, 1, {"other"}},
    {"in", within, 1, 1, {"seq"}},
    {"==", equal, 1, 1, {0}},
    {"eq", equal, 1, 1, {0}},
    {"equalto", equal, 1, 1, {0}},
    {"!=", not_equal, 1, 1, {0}},
    {"ne", not_equal, 1, 1, {0}},
    {"<", less, 1, 1, {0}},
    {"lt", less, 1, 1, {0}},
    {"lessthan", less, 1, 1, {0}},
    {"<=", less_equal, 1, 1, {0}},
    {"le", less_equal, 1, 1, {0}},
    {">", greater, 1, 1, {0}},
    {"gt", greater, 1, 1, {0}},
    {"greaterthan", greater, 1, 1, {0}},
    {">=", greater_equal, 1, 1, {0}},
    {"ge", greater_equal, 1, 1, {0}},
    {0},
};
