/* Finding a builtin by name, and matching arguments to its parameters. */
#include "data/jinja/builtins.h"

const Builtin *jinja_find_builtin(const Builtin *table, Str name) {
    for (; table->name; table++)
        if (str_is(name, table->name)) return table;
    return NULL;
}

const Builtin *jinja_find_filter(Str name) {
    const Builtin *filter = jinja_find_builtin(jinja_scalar_filters, name);
    return filter ? filter : jinja_find_builtin(jinja_sequence_filters, name);
}

void jinja_fail_no_filter(Run *run, Str name) {
    if (jinja_word_in(name, "filesizeformat groupby pprint random striptags urlencode urlize "
                            "wordwrap xmlattr"))
        jinja_unsupported(run, "the filter '%.*s'", SHOWN(name));
    jinja_fail(run, "there is no filter named '%.*s'", SHOWN(name));
}

void jinja_fail_no_test(Run *run, Str name) {
    if (jinja_word_in(name, "filter test")) jinja_unsupported(run, "the test '%.*s'", SHOWN(name));
    jinja_fail(run, "there is no test named '%.*s'", SHOWN(name));
}

Value jinja_function(Run *run, const Builtin *builtin, Value self) {
    Function *function = jinja_alloc(run, 1, sizeof(Function));
    *function = (Function){builtin, self};
    return (Value){.kind = VALUE_FUNCTION, .function = function};
}

static int position_of(Run *run, const Builtin *builtin, Str keyword) {
    for (int i = 0; i < builtin->accepted; i++)
        if (builtin->keywords[i] && str_is(keyword, builtin->keywords[i])) return i;
    jinja_fail(run, "%s takes no argument named '%.*s'", builtin->name, SHOWN(keyword));
}

Value jinja_call_builtin(Run *run, const Builtin *builtin, Value self, Arguments arguments) {
    Value positional = arguments.positional, keywords = arguments.keywords;
    if (!builtin->code) jinja_unsupported(run, "calling %s", builtin->name);
    if (self.kind == VALUE_STRING && builtin->accepted) run_scan(run, self.length);
    if (builtin->accepted == VARIADIC)
        return builtin->code(run, self, (Value[]){positional, keywords});

    if ((int)positional.length > builtin->accepted)
        jinja_fail(run, "%s takes at most %d arguments", builtin->name, builtin->accepted);
    Value args[MAX_PARAMETERS] = {0};
    for (size_t i = 0; i < positional.length; i++) args[i] = positional.items[i];
    for (size_t i = 0; i < keywords.length; i++) {
        Str keyword = text_of(keywords.entries[i].key);
        Value *arg = &args[position_of(run, builtin, keyword)];
        if (arg->kind != VALUE_ABSENT)
            jinja_fail(run, "%s is given '%.*s' twice", builtin->name, SHOWN(keyword));
        *arg = keywords.entries[i].value;
    }
    for (int i = 0; i < builtin->required; i++)
        if (args[i].kind == VALUE_ABSENT)
            jinja_fail(run, "%s needs %d arguments", builtin->name, builtin->required);
    return builtin->code(run, self, args);
}
