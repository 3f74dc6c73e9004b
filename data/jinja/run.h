/* One compilation or one render: its memory, its limits and its way out.
 *
 * All memory comes from the run's pool and is freed at once, so an error can simply jump back to
 * the entry point in jinja.c, and no function below that returns one. */
#pragma once

#include <setjmp.h>
#include <string.h>
#include <time.h>

#include "base/error.h"

#define JINJA_MAX_SOURCE_BYTES (1 * MIB)
#define JINJA_MAX_OUTPUT_BYTES (256 * MIB)
#define JINJA_MAX_MEMORY_BYTES (1 * GIB)
enum {
    JINJA_MAX_NESTING = 200, /* of brackets and blocks in the source */
    JINJA_MAX_DEPTH = 2000,  /* of operations, calls and values under way */
    JINJA_MAX_STEPS = 100000000,
    JINJA_MAX_RANGE = 100000, /* as in Jinja2's sandbox */
    JINJA_BYTES_PER_STEP = 16,
};

/* Borrowed UTF-8, which may hold NULs and need not end in one. */
typedef struct {
    const char *bytes;
    size_t length;
} Str;

#define STR(literal) ((Str){"" literal, sizeof(literal) - 1})
/* The arguments of "%.*s", cut to a length that suits a message. */
#define SHOWN(str) (int)min_i64((int64_t)(str).length, 200), (str).bytes

static inline Str str_of(const char *text) {
    return (Str){text, strlen(text)};
}

static inline Str str_part(Str text, size_t start, size_t end) {
    return (Str){text.bytes + start, end - start};
}

static inline Str str_from(Str text, size_t start) {
    return str_part(text, start, text.length);
}

static inline bool str_starts(Str text, Str prefix) {
    return text.length >= prefix.length && memcmp(text.bytes, prefix.bytes, prefix.length) == 0;
}

static inline bool str_ends(Str text, Str suffix) {
    return text.length >= suffix.length &&
           str_starts(str_from(text, text.length - suffix.length), suffix);
}

static inline bool str_equal(Str a, Str b) {
    return a.length == b.length && str_starts(a, b);
}

static inline bool str_is(Str text, const char *word) {
    return (!text.length || text.bytes[0] == word[0]) && str_equal(text, str_of(word));
}

/* The byte at an offset, or NUL past the end. */
static inline char str_at(Str text, size_t at) {
    return (char)(at < text.length ? text.bytes[at] : 0);
}

static inline bool is_one_of(char byte, const char *set) {
    return byte && strchr(set, byte);
}

static inline bool is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

/* Whether `word` is in a list of words with spaces between them. */
bool jinja_word_in(Str word, const char *list);

typedef struct PoolChunk PoolChunk;

typedef struct {
    PoolChunk *chunks;
    char *next;
    size_t room, total;
} Pool;

/* Spare bytes after a string, into which a longer one that starts with it can grow. */
typedef struct {
    char *start;
    size_t room;
} Slack;

typedef struct {
    jmp_buf escape;
    Error *err;
    const char *name;
    int line, depth;
    int64_t steps;
    time_t now;
    Pool pool;
    Slack slack[8];
    unsigned slack_turn;
} Run;

#define NO_RETURN __attribute__((noreturn))

/* Ends the run over something that is an error in Jinja2 too, or over a limit. */
NO_RETURN void jinja_fail(Run *run, const char *format, ...) PRINTF_LIKE(2, 3);
/* Ends the run over something that Jinja2 may render and we cannot. */
#define jinja_unsupported(run, what, ...)                                                          \
    jinja_fail(run, what " is not supported; write the template without it", ##__VA_ARGS__)

void *jinja_alloc(Run *run, size_t count, size_t size) __attribute__((returns_nonnull));
void jinja_pool_free(Pool *pool);
#define RUN_NEW(run, type) ((type *)memset(jinja_alloc(run, 1, sizeof(type)), 0, sizeof(type)))

/* Returns an array with room for `needed` items, which starts with the `count` old ones. */
void *jinja_grow(Run *run, void *items, size_t count, size_t *capacity, size_t needed, size_t size);

/* Appends to a VECTOR whose items live in the pool. */
#define run_push(run, v, ...)                                                                      \
    do {                                                                                           \
        __typeof__(*(v)->items) pushed = (__VA_ARGS__);                                            \
        if ((v)->count == (v)->capacity)                                                           \
            (v)->items = jinja_grow(run, (v)->items, (v)->count, &(v)->capacity, (v)->count + 1,   \
                                    sizeof pushed);                                                \
        (v)->items[(v)->count++] = pushed;                                                         \
    } while (0)

static inline void run_spend(Run *run, size_t steps) {
    run->steps += (int64_t)steps;
    if (run->steps > JINJA_MAX_STEPS)
        jinja_fail(run, "the template takes more than %d steps", JINJA_MAX_STEPS);
}

static inline void run_scan(Run *run, size_t bytes) {
    run_spend(run, bytes / JINJA_BYTES_PER_STEP);
}

/* Brackets every recursion, to keep it within the stack. */
static inline void run_enter(Run *run) {
    run_spend(run, 1);
    if (++run->depth > JINJA_MAX_DEPTH)
        jinja_fail(run, "calls, operations or values nest more than %d deep", JINJA_MAX_DEPTH);
}

static inline void run_leave(Run *run) {
    run->depth--;
}

/* Text that grows in the pool. Start from {.run = run}. */
typedef struct {
    Run *run;
    char *bytes;
    size_t length, capacity;
} Builder;

static inline void build(Builder *out, Str text) {
    if (!text.length) return;
    size_t needed = out->length + text.length;
    if (!out->bytes || needed > out->capacity)
        out->bytes = jinja_grow(out->run, out->bytes, out->length, &out->capacity, needed, 1);
    memcpy(out->bytes + out->length, text.bytes, text.length);
    out->length = needed;
}

static inline void build_byte(Builder *out, char byte) {
    build(out, (Str){&byte, 1});
}

static inline Str built(const Builder *out) {
    return (Str){out->bytes ? out->bytes : "", out->length};
}

void jinja_build_format(Builder *out, const char *format, ...) PRINTF_LIKE(2, 3);
void jinja_build_repeat(Builder *out, Str text, int64_t times);
Str jinja_concat(Run *run, Str left, Str right);
const char *jinja_c_string(Run *run, Str text);
