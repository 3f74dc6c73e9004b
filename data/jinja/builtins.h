/* The filters, tests, methods and global functions that templates call. Each kind has a table,
 * which ends with an entry that has no name. */
#pragma once

#include "data/jinja/value.h"

enum { MAX_PARAMETERS = 4, VARIADIC = -1 };

typedef struct {
    Value positional; /* a tuple */
    Value keywords;   /* a dict */
} Arguments;

/* `self` is what is filtered or tested, or a method's object. `args` has a value for each
 * parameter, absent if it was left out; a variadic builtin gets the two parts of Arguments. */
typedef Value BuiltinCode(Run *run, Value self, const Value *args);

typedef struct {
    const char *name;
    BuiltinCode *code; /* NULL for what exists in Jinja2, and is refused when called */
    int required, accepted;
    const char *keywords[MAX_PARAMETERS]; /* none where Python takes only positions */
} Builtin;

struct Function {
    const Builtin *builtin;
    Value self;
};

/* Defines a BuiltinCode; few need all three parameters. */
#define BUILTIN(name)                                                                              \
    static Value name(__attribute__((unused)) Run *run, __attribute__((unused)) Value self,        \
                      __attribute__((unused)) const Value *args)

extern const Builtin jinja_scalar_filters[], jinja_sequence_filters[], jinja_tests[];
extern const Builtin jinja_string_methods[], jinja_array_methods[], jinja_dict_methods[];
extern const Builtin jinja_globals[];

/* Each gives NULL for an unknown name. */
const Builtin *jinja_find_builtin(const Builtin *table, Str name);
const Builtin *jinja_find_filter(Str name);
NO_RETURN void jinja_fail_no_filter(Run *run, Str name);
NO_RETURN void jinja_fail_no_test(Run *run, Str name);

Value jinja_function(Run *run, const Builtin *builtin, Value self);
Value jinja_call_builtin(Run *run, const Builtin *builtin, Value self, Arguments arguments);

/* What several builtins share. */
Value jinja_strip(Run *run, Value text, Value chars, int sides);
Value jinja_center(Run *run, Value text, int64_t width, Str fill);
bool jinja_is_all_case(Str text, bool upper);
Str jinja_indentation(Run *run, Value text_or_width);
Value jinja_sort_by_key(Run *run, Value dict);
void jinja_check_attribute_name(Run *run, Value name);
BuiltinCode jinja_to_json;
