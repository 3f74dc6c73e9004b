#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static void (*fatal_hook)(void);

void error_set(Error *err, ExitCode code, const char *format, ...) {
    Error fresh = {.code = code}; /* The arguments may point into the old message. */
    va_list args;
    va_start(args, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, args);
    va_end(args);
    *err = fresh;
}

void error_prepend(Error *err, const char *format, ...) {
    char place[sizeof err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(place, sizeof place, format, args);
    va_end(args);
    error_set(err, err->code, "%s: %s", place, err->message);
}

void fatal(const char *format, ...) {
    va_list args;
    va_start(args, format);
    fflush(stdout);
    fputs("finetune: error: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    if (fatal_hook) fatal_hook();
    _Exit(EXIT_FAILED);
}

void fatal_set_hook(void (*hook)(void)) {
    fatal_hook = hook;
}
