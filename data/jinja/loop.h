/* The `loop` of a for block. Items are fetched no earlier than Jinja2 fetches them, because the
 * block's condition may read a namespace that its body changes. */
#pragma once

#include "data/jinja/value.h"

struct Loop {
    Iterator source;
    ValueList ahead; /* fetched for `last` or `length`; the first `taken` have had their turn */
    size_t taken;
    int64_t index0, depth0;
    int64_t length; /* -1 until it is known */
    Value previous, current, last_changed;
    const Macro *recursion; /* the for block itself, if it is recursive */
};

Loop *jinja_loop_start(Run *run, Value iterable);
bool jinja_loop_advance(Run *run, Loop *loop);
Value jinja_loop_attribute(Run *run, Value object, Str name); /* absent if there is none */
