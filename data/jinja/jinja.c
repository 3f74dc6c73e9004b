/* The entry points, where every error of a run lands.
 *
 * Compiling is lexer.c, parse_*.c and bind.c; rendering is execute.c and evaluate.c. The py_
 * functions give values Python's behaviour. docs/chat-templates.md lists what is supported. */
#include "data/jinja/jinja.h"

#include "data/jinja/render.h"

struct JinjaTemplate {
    char *name;
    Pool pool;
    Program program;
};

/* The jump targets have functions of their own, which change no local variable. */

static bool try_compile(Run *run, Str source, Program *program) {
    if (setjmp(run->escape)) return false;
    if (source.length > JINJA_MAX_SOURCE_BYTES)
        jinja_fail(run, "a template may be at most %zu MiB long", JINJA_MAX_SOURCE_BYTES / MIB);
    *program = jinja_bind(run, jinja_parse(run, source));
    return true;
}

static bool try_render(Render *render, const Program *program) {
    if (setjmp(render->run->escape)) return false;
    jinja_execute(render, program);
    return true;
}

JinjaTemplate *jinja_compile(const char *name, const char *source, size_t length, Error *err) {
    Run run = {.err = err, .name = name, .line = 1};
    Program program;
    if (!try_compile(&run, (Str){source, length}, &program)) {
        jinja_pool_free(&run.pool);
        return NULL;
    }
    JinjaTemplate *template = NEW(JinjaTemplate);
    *template = (JinjaTemplate){xstrdup(name), run.pool, program};
    return template;
}

void jinja_free(JinjaTemplate *template) {
    if (!template) return;
    jinja_pool_free(&template->pool);
    free(template->name);
    free(template);
}

bool jinja_has_generation_blocks(const JinjaTemplate *template) {
    return template->program.has_generation;
}

static void clear(JinjaOutput *out) {
    buffer_truncate(&out->text, 0);
    buffer_append(&out->text, "", 0); /* so that `data` is never NULL */
    out->generated.count = 0;
}

bool jinja_render(const JinjaTemplate *template, const Json *variables, time_t now,
                  JinjaOutput *out, Error *err) {
    Run run = {.err = err, .name = template->name, .line = 1, .now = now};
    Render render = {.run = &run, .variables = variables, .out = out};
    clear(out);
    bool ok = try_render(&render, &template->program);
    if (!ok) clear(out);
    jinja_pool_free(&run.pool);
    return ok;
}

void jinja_output_free(JinjaOutput *out) {
    buffer_free(&out->text);
    free(out->generated.items);
    *out = (JinjaOutput){0};
}
