/* The part of Jinja that chat templates use, set up as transformers sets up Jinja2: sandboxed, with
 * trim_blocks, lstrip_blocks, loop controls, {% generation %}, its tojson, raise_exception and
 * strftime_now. A compiled template is read-only, and any number of threads may render it. */
#pragma once

#include <time.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/json.h"

typedef struct JinjaTemplate JinjaTemplate;

typedef struct {
    size_t start, end; /* bytes */
} TextSpan;

typedef VECTOR(TextSpan) TextSpans;

typedef struct {
    Buffer text;
    TextSpans generated; /* what {% generation %} blocks wrote */
} JinjaOutput;

/* `name` is only for messages, which also give the line. */
JinjaTemplate *jinja_compile(const char *name, const char *source, size_t length, Error *err);
void jinja_free(JinjaTemplate *template);
bool jinja_has_generation_blocks(const JinjaTemplate *template);

/* Replaces the contents of `out`. The members of `variables` are the template's globals; they are
 * only read, reference counts included. `now` is what strftime_now shows. */
bool jinja_render(const JinjaTemplate *template, const Json *variables, time_t now,
                  JinjaOutput *out, Error *err);
void jinja_output_free(JinjaOutput *out);
