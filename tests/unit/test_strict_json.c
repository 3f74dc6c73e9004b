/* The parser for training data: what json-c would misread is read exactly or refused. */
#include <math.h>

#include "base/random.h"
#include "data/chat/strict_json.h"
#include "tests/unit/examples.h"

/* From a copy of exactly this size, so that ASan sees a read past the end. */
static bool parse_bytes(const char *text, size_t length, Json **out, Error *err) {
    char *exact = memcpy(xmalloc(length ? length : 1), text, length);
    bool ok = strict_json_parse(exact, length, out, err);
    free(exact);
    return ok;
}

static Json *parse(const char *text) {
    Error err;
    Json *value;
    assert_ok(parse_bytes(quoted(text), strlen(text), &value, &err), &err);
    return value;
}

static void escapes_give_the_exact_characters(void **state) {
    (void)state;
    /* The low 16 bits of U+2D800 look like a surrogate. */
    static const char expected[] = "\"\\/\b\f\n\r\t\0é😀\U0002D800";
    Json *value = parse("'\\'\\\\\\/\\b\\f\\n\\r\\t\\u0000\\u00E9\\ud83d\\ude00\\ud876\\udc00'");
    assert_int_equal(json_string_bytes(value), sizeof expected - 1);
    assert_memory_equal(json_object_get_string(value), expected, sizeof expected);
    json_object_put(value);
}

static void numbers_are_read_as_python_reads_them(void **state) {
    (void)state;
    Json *value = parse("{'a':-9223372036854775808,'b':1E2,'c':-0.25e-1,'d':NaN,'e':-Infinity}");
    assert_true(json_get_int(value, "a", 0) == INT64_MIN);
    assert_true(json_object_is_type(json_get(value, "b"), json_type_double));
    assert_true(json_get_number(value, "b", 0) == 100);
    assert_true(json_get_number(value, "c", 0) == -0.025);
    assert_true(isnan(json_get_number(value, "d", 0)));
    assert_true(json_get_number(value, "e", 0) == -INFINITY);
    json_object_put(value);
}

static void what_is_not_json_is_refused_by_column(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"['a\\ud83d']", "column 4: \\ud83d is half of a character"},
        {"'\\ude00\\ud83d'", "lone surrogate"},
        {"'\\ud83d\\u0041'", "lone surrogate"},
        {"'\xed\xa0\xbd'", "not UTF-8"},
        {"'\xc0\x80'", "not UTF-8"},
        {"'C:\\data'", "write a backslash as"},
        {"'a\tb'", "control character"},
        {"[9223372036854775808]", "column 2: the integer 9223372036854775808 needs over 64 bits"},
        {"{'a':1,'a':2}", "\"a\" appears twice"},
        {"{'a\\u0000b':1}", "a key holds"},
        {"[1,]", "column 4"},
        {"{'a':1,}", "column 8"},
        {"[1 /* c */]", "column 4"},
        {"[01]", "column 3"},
        {"[1.]", "expected a digit"},
        {"[True]", "column 2"},
        {"{a:1}", "double quotes"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Error err;
        Json *value;
        const char *text = quoted(cases[i][0]);
        assert_refused(parse_bytes(text, strlen(text), &value, &err), &err, cases[i][1]);
    }
}

static void nesting_has_a_limit(void **state) {
    (void)state;
    char text[2 * JSON_MAX_DEPTH + 2];
    memset(text, '[', sizeof text / 2);
    memset(text + sizeof text / 2, ']', sizeof text / 2);
    Error err;
    Json *value;
    assert_refused(parse_bytes(text, sizeof text, &value, &err), &err, "limit of 64 levels");
    assert_ok(parse_bytes(text + 1, sizeof text - 2, &value, &err), &err);
    json_object_put(value);
}

static void damaged_text_is_refused_or_read_as_json_c_reads_it(void **state) {
    (void)state;
    const char *sample =
        quoted("{'a':[1,-2.5e3,true,false,null,{}],'é':'x\\n\\ud83d\\ude00','c':[[]]}");
    static const char damage[] = "{}[]\":,\\u019.e- \xc3\xa9tn";
    size_t length = strlen(sample), accepted = 0;
    assert(length);
    Error err;
    Json *ours, *theirs;
    for (size_t cut = 0; cut < length; cut++) assert_false(parse_bytes(sample, cut, &ours, &err));
    for (uint64_t round = 0; round < 20000; round++) {
        char *text = xstrdup(sample);
        for (uint64_t hit = 0; hit <= round % 2; hit++)
            text[random_at(round, 2 * hit) % length] =
                damage[random_at(round, 2 * hit + 1) % sizeof damage];
        if (parse_bytes(text, length, &ours, &err)) {
            assert_ok(json_parse(text, length, &theirs, &err), &err);
            if (!json_object_equal(ours, theirs)) fail_test("read differently: %s", text);
            json_object_put(ours);
            json_object_put(theirs);
            accepted++;
        }
        free(text);
    }
    assert_in_range(accepted, 500, 10000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(escapes_give_the_exact_characters),
        cmocka_unit_test(numbers_are_read_as_python_reads_them),
        cmocka_unit_test(what_is_not_json_is_refused_by_column),
        cmocka_unit_test(nesting_has_a_limit),
        cmocka_unit_test(damaged_text_is_refused_or_read_as_json_c_reads_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
