#include "tests/unit/damage.h"

#include <stdio.h>

#include "base/random.h"
#include "tests/support/support.h"

static void edit(Buffer *text, uint64_t key, const char *word) {
    size_t at = random_at(key, 0) % (text->length + 1);
    size_t span =
        (size_t)min_i64((int64_t)(1 + random_at(key, 1) % 8), (int64_t)(text->length - at));
    size_t resume = at;
    Buffer edited = {0};
    buffer_append(&edited, text->data, at);
    switch (random_at(key, 2) % 4) {
    case 0: resume += span; break;
    case 1: buffer_append(&edited, text->data + at, span); break;
    case 2:
        buffer_putc(&edited, (char)random_at(key, 3));
        resume += span > 0;
        break;
    default: buffer_puts(&edited, word);
    }
    buffer_append(&edited, text->data + resume, text->length - resume);
    buffer_free(text);
    *text = edited;
}

void damage(Buffer *out, const char *text, uint64_t seed, const char *const *words, size_t count) {
    buffer_truncate(out, 0);
    buffer_puts(out, text);
    for (uint64_t i = 1 + random_at(seed, 0) % 3; i > 0; i--) {
        uint64_t key = random_at(seed, i);
        edit(out, key, words[key % count]);
    }
}

void overwrite(const char *dir, const char *name, const char *bytes, size_t length) {
    char *path = path_join(dir, name);
    remove(path); /* some file systems sync a file that was truncated */
    FILE *file = fopen(path, "wbe");
    if (!file || fwrite(bytes, 1, length, file) != length || fclose(file) != 0)
        fail_test("cannot write %s", path);
    free(path);
}
