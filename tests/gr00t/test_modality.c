/* Modality configs in Python, which is read and never run. */
#include "base/random.h"
#include "data/robot/config/modality.h"
#include "data/robot/config/python.h"
#include "tests/gr00t/data_case.h"
#include "tests/support/support.h"

static Error err;

static const char so100[] =
    "\xef\xbb\xbf\"\"\"A docstring with 'quotes' and \\d.\r\n\"\"\"\r\n"
    "from gr00t.data.types import (\r\n    ActionConfig,  # a comment\r\n    "
    "ModalityConfig,\r\n)\r\n"
    "import os.path as p; STEPS: int = 1_6\n"
    "  # indented comment\n"
    "keys = ('single' \"_arm\", u'gri\\x70per',)\n"
    "plain = \\\n    ActionConfig(ActionRepresentation.ABSOLUTE, ActionType.NON_EEF, "
    "ActionFormat.DEFAULT)\n"
    "config: dict[str, ModalityConfig] = {\n"
    "    'video': ModalityConfig([-0], ['front', r'wrist']),\n"
    "    'state': ModalityConfig(delta_indices=range(0, -1, -1), modality_keys=keys),\n"
    "    'action': ModalityConfig(delta_indices=list(range(0, (STEPS))), modality_keys=keys,\n"
    "        action_configs=[ActionConfig(rep=ActionRepresentation.RELATIVE, state_key=None,\n"
    "            type=ActionType.NON_EEF, format=ActionFormat.DEFAULT), plain]),\n"
    "    'language': ModalityConfig([0], ['annotation.human.task_description']),\n"
    "}\n"
    "register_modality_config(config, embodiment_tag=EmbodimentTag.NEW_EMBODIMENT)";

static bool reads(const char *text, const char *tag) {
    ModalityConfig config = {0};
    bool ok = modality_config_read(&config, write_text(scratch_dir(), "robot.py", text), tag, &err);
    modality_config_free(&config);
    return ok;
}

static const char *edited(const char *from, const char *to) {
    const char *at = strstr(so100, from);
    assert_non_null(at);
    return format("%.*s%s%s", (int)(at - so100), so100, to, at + strlen(from));
}

static void python_gives_the_json_that_nvidia_saves(void **state) {
    (void)state;
    ModalityConfig config = {0};
    assert_ok(modality_config_read(&config, write_text(scratch_dir(), "a.py", so100),
                                   "new_embodiment", &err),
              &err);
    Json *expected = json_read_object(TINY_CASE "/modality_config.json", &err);
    assert_true(json_difference(config.json, expected) == 0);
    json_object_put(expected);
    modality_config_free(&config);
}

static void code_is_refused_by_line(void **state) {
    (void)state;
    static const char *const lines[] = {
        "os.system('x')",
        "def f():",
        "x = [i for i in range(3)]",
        "x = [0] * 3",
        "x = f'{a}'",
        "if True: x = 1",
        "try: x = 1",
        "print('x')",
        "x = y",
        "  x = 1",
        "x = 'open",
        "x = 0x10",
        "import os; os.remove('x')",
        "x = range(1.5)",
        "x = ActionType.BOTH",
        "x = range(10000000)",
        "x = ModalityConfig(delta=[0])",
        "x = ModalityConfig([0])",
        "x = {1: 2}",
        "a += 1",
        "a.b = 1",
        "x = [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[0]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]"};
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assert_refused(reads(format("a = 1\n\n%s\nb = 2\n", lines[i]), "gr1"), &err,
                       "robot.py: line 3: ");
    const char *doubling = "a = 1\n";
    for (int i = 0; i < 30; i++) doubling = format("%sa = [a, a]\n", doubling);
    assert_refused(reads(doubling, "gr1"), &err, "more than 100000 values");
}

static void a_config_that_makes_no_sense_is_refused(void **state) {
    (void)state;
    const char *tag = "new_embodiment";
    assert_refused(reads(so100, "gr1"), &err,
                   "registers new_embodiment, but embodiment_tag is gr1");
    assert_refused(reads("a = 1", tag), &err, "never calls register_modality_config");
    assert_refused(reads(edited(", plain]", "]"), tag), &err, "one entry for each of the 2");
    assert_refused(reads(edited("state_key=None", "state_key='leg'"), tag), &err,
                   "the state \"leg\"");
    assert_refused(reads(edited("type=ActionType.NON_", "type=ActionType."), tag), &err,
                   "XYZ_ROT6D");
    assert_refused(reads(edited("'video'", "'camera'"), tag), &err, "unknown key \"camera\"");
    assert_refused(reads(edited("annotation.human.", ""), tag), &err, "\"task\" or");
}

static void damaged_python_is_read_or_refused_by_line(void **state) {
    (void)state;
    static const char bytes[] = "()[]{},:=.'\"\\\n\r #-0a;*\xff";
    int refused = 0;
    for (uint64_t seed = 0; seed < 5000; seed++) {
        size_t length = seed % 4 ? sizeof so100 - 1 : 1 + random_at(seed, 99) % (sizeof so100 - 1);
        char *text = xstrndup(so100, length);
        for (uint64_t edit = 0; edit <= seed % 3; edit++)
            text[random_at(seed, edit) % length] = bytes[random_at(seed, 10 + edit) % sizeof bytes];
        Json *configs = python_read_configs(text, length, &err);
        ModalityConfig config = {0};
        if (configs)
            modality_config_parse(&config, json_get(configs, "new_embodiment"), &err);
        else
            assert_true(strncmp(err.message, "line ", 5) == 0 && err.code == EXIT_BAD_INPUT);
        refused += !configs;
        modality_config_free(&config);
        json_object_put(configs);
        free(text);
    }
    assert_in_range(refused, 2500, 4999);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(python_gives_the_json_that_nvidia_saves),
        cmocka_unit_test(code_is_refused_by_line),
        cmocka_unit_test(a_config_that_makes_no_sense_is_refused),
        cmocka_unit_test(damaged_python_is_read_or_refused_by_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
