/* The pool and the error exit of a run. */
#include "data/jinja/run.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"

struct PoolChunk {
    PoolChunk *older;
    char bytes[];
};

/* Under ASan each allocation is its own chunk, so that an overrun shows. */
#ifdef __SANITIZE_ADDRESS__
enum { CHUNK_BYTES = 0 };
#else
enum { CHUNK_BYTES = 32 * 1024 };
#endif

bool jinja_word_in(Str word, const char *list) {
    while (*list) {
        size_t length = strcspn(list, " ");
        if (str_equal(word, (Str){list, length})) return true;
        list += length + (list[length] == ' ');
    }
    return false;
}

void jinja_fail(Run *run, const char *format, ...) {
    char problem[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(problem, sizeof problem, format, args);
    va_end(args);
    error_set(run->err, EXIT_BAD_INPUT, "%s, line %d: %s", run->name, run->line, problem);
    longjmp(run->escape, 1);
}

static size_t checked_bytes(Run *run, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) ||
        bytes > JINJA_MAX_MEMORY_BYTES - run->pool.total)
        jinja_fail(run, "the template takes more than %zu MiB of memory",
                   JINJA_MAX_MEMORY_BYTES / MIB);
    return bytes;
}

static char *add_chunk(Run *run, size_t bytes) {
    run->pool.total += checked_bytes(run, bytes, 1);
    PoolChunk *chunk = xmalloc(sizeof(PoolChunk) + bytes);
    chunk->older = run->pool.chunks;
    run->pool.chunks = chunk;
    return chunk->bytes;
}

void *jinja_alloc(Run *run, size_t count, size_t size) {
    Pool *pool = &run->pool;
    size_t bytes = checked_bytes(run, count, size);
    if ((int64_t)bytes >= CHUNK_BYTES / 4) return add_chunk(run, bytes);
    bytes = (size_t)round_up((int64_t)bytes, sizeof(void *));
    if (bytes >= pool->room) {
        pool->next = add_chunk(run, CHUNK_BYTES);
        pool->room = CHUNK_BYTES;
    }
    pool->next += bytes;
    pool->room -= bytes;
    return pool->next - bytes;
}

void jinja_pool_free(Pool *pool) {
    for (PoolChunk *chunk = pool->chunks, *older; chunk; chunk = older) {
        older = chunk->older;
        free(chunk);
    }
    *pool = (Pool){0};
}

void *jinja_grow(Run *run, void *items, size_t count, size_t *capacity, size_t needed,
                 size_t size) {
    *capacity = (size_t)max_i64((int64_t)needed, max_i64(2 * (int64_t)*capacity, 64 / (int)size));
    void *larger = jinja_alloc(run, *capacity, size);
    return items ? memcpy(larger, items, count * size) : larger;
}

void jinja_build_format(Builder *out, const char *format, ...) {
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    build(out, str_of(text));
}

void jinja_build_repeat(Builder *out, Str text, int64_t times) {
    if (times <= 0 || !text.length) return;
    size_t needed = out->length + checked_bytes(out->run, (size_t)times, text.length);
    if (needed > out->capacity)
        out->bytes = jinja_grow(out->run, out->bytes, out->length, &out->capacity, needed, 1);
    size_t start = out->length;
    build(out, text);
    while (out->length < needed) {
        int64_t copied = min_i64((int64_t)(out->length - start), (int64_t)(needed - out->length));
        build(out, (Str){out->bytes + start, (size_t)copied});
    }
}

/* Templates gather a whole chat with `ns.text = ns.text + piece`. Growing in place keeps that
 * linear; it is safe because the shorter string never looks past its own end. */
Str jinja_concat(Run *run, Str left, Str right) {
    if (!left.length || !right.length) return left.length ? left : right;
    size_t length = left.length + right.length;
    for (size_t i = 0; i < COUNT_OF(run->slack); i++) {
        Slack *slack = &run->slack[i];
        if (slack->start != left.bytes + left.length || slack->room < right.length) continue;
        memcpy(slack->start, right.bytes, right.length);
        *slack = (Slack){slack->start + right.length, slack->room - right.length};
        return (Str){left.bytes, length};
    }
    size_t room = length < 256 ? 0 : length / 2;
    char *bytes = jinja_alloc(run, length + room, 1);
    memcpy(bytes, left.bytes, left.length);
    memcpy(bytes + left.length, right.bytes, right.length);
    if (room) run->slack[run->slack_turn++ % COUNT_OF(run->slack)] = (Slack){bytes + length, room};
    return (Str){bytes, length};
}

const char *jinja_c_string(Run *run, Str text) {
    char *copy = jinja_alloc(run, text.length + 1, 1);
    memcpy(copy, text.bytes, text.length);
    copy[text.length] = '\0';
    return copy;
}
