/* The attributes and methods of `loop`. */
#include "data/jinja/loop.h"

#include "data/jinja/builtins.h"

Loop *jinja_loop_start(Run *run, Value iterable) {
    Loop *loop = RUN_NEW(run, Loop);
    loop->source = py_iterate(run, iterable);
    loop->index0 = -1;
    loop->length = is_array(iterable) ? (int64_t)iterable.length : -1;
    loop->current = undefined_value(STR("loop.previtem"));
    return loop;
}

static bool fetch_ahead(Run *run, Loop *loop) {
    Value item;
    if (!py_next(run, &loop->source, &item)) return false;
    if (loop->taken == loop->ahead.count) loop->taken = loop->ahead.count = 0;
    run_push(run, &loop->ahead, item);
    return true;
}

static bool has_next(Run *run, Loop *loop) {
    return loop->taken < loop->ahead.count || fetch_ahead(run, loop);
}

bool jinja_loop_advance(Run *run, Loop *loop) {
    if (!has_next(run, loop)) return false;
    loop->previous = loop->current;
    loop->current = loop->ahead.items[loop->taken++];
    loop->index0++;
    return true;
}

static int64_t length_of(Run *run, Loop *loop) {
    if (loop->length < 0) {
        while (fetch_ahead(run, loop)) continue;
        loop->length = loop->index0 + 1 + (int64_t)(loop->ahead.count - loop->taken);
    }
    return loop->length;
}

BUILTIN(cycle) {
    if (!args[0].length || args[1].length) jinja_fail(run, "loop.cycle takes a list of values");
    return args[0].items[self.loop->index0 % args[0].length];
}

BUILTIN(changed) {
    if (args[1].length) jinja_fail(run, "loop.changed takes a list of values");
    if (py_equal(run, self.loop->last_changed, args[0])) return bool_value(false);
    self.loop->last_changed = args[0];
    return bool_value(true);
}

static const Builtin methods[] = {
    {"cycle", cycle, 0, VARIADIC, {0}}, {"changed", changed, 0, VARIADIC, {0}}, {0}};

Value jinja_loop_attribute(Run *run, Value object, Str name) {
    Loop *loop = object.loop;
    if (str_is(name, "index0")) return int_value(loop->index0);
    if (str_is(name, "index")) return int_value(loop->index0 + 1);
    if (str_is(name, "first")) return bool_value(loop->index0 == 0);
    if (str_is(name, "last")) return bool_value(!has_next(run, loop));
    if (str_is(name, "length")) return int_value(length_of(run, loop));
    if (str_is(name, "revindex")) return int_value(length_of(run, loop) - loop->index0);
    if (str_is(name, "revindex0")) return int_value(length_of(run, loop) - loop->index0 - 1);
    if (str_is(name, "depth")) return int_value(loop->depth0 + 1);
    if (str_is(name, "depth0")) return int_value(loop->depth0);
    if (str_is(name, "previtem")) return loop->previous;
    if (str_is(name, "nextitem"))
        return has_next(run, loop) ? loop->ahead.items[loop->taken]
                                   : undefined_value(STR("loop.nextitem"));
    const Builtin *method = jinja_find_builtin(methods, name);
    return method ? jinja_function(run, method, object) : (Value){0};
}
