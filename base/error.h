/* Errors travel up as values; only a command decides to exit. A function that can fail takes an
 * Error last and returns false or NULL. */
#pragma once

#include "base/common.h"

C_LINKAGE_BEGIN

typedef enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_BAD_INPUT = 2, EXIT_STOPPED = 75 } ExitCode;

typedef struct {
    ExitCode code;
    char message[4096];
} Error;

void error_set(Error *err, ExitCode code, const char *format, ...) PRINTF_LIKE(3, 4);
void error_prepend(Error *err, const char *format, ...) PRINTF_LIKE(2, 3);

HOST_DEVICE bool error_result(void) {
    return false;
}

/* Each is false, for `return refuse(err, ...)`. They are macros so that analysers see that. */

/* The user's input is wrong: name the file, the place and the cure. */
#define refuse(err, ...) (error_set(err, EXIT_BAD_INPUT, __VA_ARGS__), error_result())
/* The input was fine and the world was not: a full disk, a lost connection. */
#define fail(err, ...) (error_set(err, EXIT_FAILED, __VA_ARGS__), error_result())
/* Puts "PLACE: " before an error that came from below. */
#define error_at(err, ...) (error_prepend(err, __VA_ARGS__), error_result())

/* For faults with no way back, such as a lost GPU. The hook stops the other ranks. */
__attribute__((noreturn)) void fatal(const char *format, ...) PRINTF_LIKE(1, 2);
void fatal_set_hook(void (*hook)(void));

C_LINKAGE_END
