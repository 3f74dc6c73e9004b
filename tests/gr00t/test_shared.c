/* Long checks on the public files in SHARED (default ../shared), which are not part of the project.
 */
#include <math.h>

#include "base/files.h"
#include "data/robot/config/embodiments.h"
#include "data/robot/config/proposal.h"
#include "data/robot/inspect.h"
#include "data/robot/lerobot/recording.h"
#include "data/robot/loader.h"
#include "data/robot/prompt.h"
#include "models/gr00t/gr00t.h"
#include "tests/gr00t/data_case.h"
#include "tests/support/mock_hub.h"
#include "tests/support/support.h"

static Error err;

static const char *shared(const char *name) {
    const char *path = format("%s/%s", getenv("SHARED") ? getenv("SHARED") : "../shared", name);
    if (!path_is_dir(path) && !path_is_file(path)) skip_because(format("%s is absent", path));
    return path;
}

static Json *read_json(const char *path) {
    Json *json = json_read_object(path, &err);
    assert_ok(json, &err);
    return json;
}

/* Qwen3's tokenizer is Eagle's without its last tokens. */
static const char *make_qwen3(void) {
    const char *eagle = shared("gr00t/real/eagle"), *dir = scratch_dir();
    write_text(dir, "config.json", "{\"model_type\": \"qwen3\"}");
    write_text(dir, "vocab.json", read_text(format("%s/vocab.json", eagle)));
    write_text(dir, "merges.txt", read_text(format("%s/merges.txt", eagle)));
    Json *full = read_json(format("%s/tokenizer_config.json", eagle));
    Json *added = json_get(full, "added_tokens_decoder");
    for (int id = 151669; id < 151680; id++) json_object_object_del(added, format("%d", id));
    write_text(dir, "tokenizer_config.json",
               format("{\"tokenizer_class\": \"Qwen2Tokenizer\", \"added_tokens_decoder\": %s}",
                      json_compact(added)));
    json_object_put(full);
    return dir;
}

static void check_prompts(const char *backbone_path) {
    Json *cases = read_json(shared("gr00t/real/tokenizer_cases.json")),
         *prompts = json_get(cases, "prompts");
    Tokenizer *tokenizer = prompt_tokenizer_load(scratch_dir(), backbone_path, &err);
    assert_ok(tokenizer, &err);
    assert_int_equal(tokenizer_find(tokenizer, "</interval>"), 151679);
    assert_true(json_length(prompts) > 0);
    for (size_t i = 0; i < json_length(prompts); i++) {
        Json *test = json_object_array_get_idx(prompts, i);
        Prompt prompt;
        assert_ok(prompt_make(&prompt, tokenizer, json_get_string(test, "task", NULL), true,
                              (RobotImageSize[]){{252, 252}, {252, 252}}, 2, &err),
                  &err);
        assert_string_equal(prompt.text, json_get_string(test, "formalized", NULL));
        Json *ids = json_int_array(prompt.ids, (size_t)prompt.tokens);
        assert_true(json_object_equal(ids, json_get(test, "input_ids")));
        json_object_put(ids);
        prompt_free(&prompt);
    }
    tokenizer_free(tokenizer);
    json_object_put(cases);
}

static void prompts_match_with_either_tokenizer(void **state) {
    (void)state;
    check_prompts(shared("gr00t/real/eagle"));
    MockHub *hub = mock_hub_start(make_qwen3());
    hub->repository = FALLBACK_TOKENIZER;
    check_prompts(NULL);
    mock_hub_stop(hub);
}

static void built_in_configs_are_nvidias(void **state) {
    (void)state;
    Json *all = read_json(shared("gr00t/real/builtin_modality_configs.json"));
    json_object_object_foreach(all, tag, expected) {
        Json *json = embodiment_config(tag);
        ModalityConfig config = {0};
        assert_ok(modality_config_parse(&config, json, &err), &err);
        assert_true(json_difference(config.json, expected) == 0);
        modality_config_free(&config);
        json_object_put(json);
    }
    json_object_put(all);
}

static void version_2_with_long_gops_trains_from_its_proposal(void **state) {
    (void)state;
    const char *dataset = shared("data/lerobot/robot_sim.PickNPlace");
    ThreadPool *pool = pool_create(2);
    RobotSpec spec = {.model_dir = shared("gr00t/real/libero_processor"),
                      .backbone_path = shared("gr00t/real/eagle"),
                      .datasets = &dataset,
                      .dataset_count = 1,
                      .proposal_dir = scratch_dir(),
                      .shuffle = true,
                      .letterbox = true};
    assert_refused(robot_open(&spec, pool, &err), &err, "modality_config.json");
    spec.modality_config_path = format("%s/modality_config.json", spec.proposal_dir);
    Robot *robot = robot_open(&spec, pool, &err);
    assert_ok(robot, &err);
    enum { COUNT = 2096 - 5 * 15, VALUES = 16 * 44 };
    assert_int_equal(robot_count(robot, ROBOT_TRAINING), COUNT);
    assert_string_equal(robot_pick(robot, ROBOT_TRAINED, 0).text,
                        "pick the pear from the counter and place it in the plate");
    RobotLoader *loader = robot_loader_start(robot, &(RobotLoaderSpec){.workers = 2});
    for (int n = 0; n < COUNT; n++) {
        RobotSample *sample = robot_loader_take(loader, &err);
        assert_ok(sample, &err);
        float recorded[VALUES], decoded[VALUES];
        robot_recorded(recorded, robot, &sample->pick);
        robot_decode(decoded, robot, &sample->pick, sample->action);
        for (int i = 0; i < VALUES; i++) assert_true(fabsf(decoded[i] - recorded[i]) < 1e-4);
        free(sample);
    }
    assert_in_range(robot_loader_stats(loader).frames_decoded, COUNT, 12 * COUNT);
    robot_loader_stop(loader);
    Strings findings = {0};
    assert_true(robot_audit(&findings, robot, pool));
    for (size_t i = 0; i < findings.count; i++) assert_contains(findings.items[i], "constant");
    assert_true(findings.count > 0);
    strings_free(&findings);
    robot_free(robot);
    pool_free(pool);
}

/* This copy has its tables and no video. */
static void version_3_as_lerobot_writes_it(void **state) {
    (void)state;
    Recording recording = {0};
    ModalityConfig config = {0};
    assert_ok(recording_open(&recording, shared("data/lerobot/v30_apple_storage"), &err), &err);
    Json *file = propose_modality_file(recording.info),
         *json = propose_modality_config(file, recording.info, 50);
    assert_ok(modality_config_parse(&config, json, &err) &&
                  recording_read_layout(&recording, &config, file, &err) &&
                  recording_read_index(&recording, &err),
              &err);
    assert_int_equal(recording.episodes.count, 3);
    Episode *last = recording_episode(&recording, 2);
    last->role = EPISODE_TRAINING;
    ThreadPool *pool = pool_create(2);
    recording_read_tables(&recording, &config, pool);
    assert_null(last->fault);
    assert_int_equal(last->first_row, 599);
    assert_int_equal(config.state.width, 19);
    assert_string_equal(recording.tasks.items[last->row_tasks[299]],
                        "place the apple in the plate");
    recording_find_footage(&recording, pool);
    if (!last->fault) fail_test("the missing video was not noticed");
    assert_contains(last->fault->message,
                    "videos/observation.image/chunk-000/file-000.mp4 is missing");
    pool_free(pool);
    json_object_put(file);
    json_object_put(json);
    modality_config_free(&config);
    recording_free(&recording);
}

static void released_tensors_train_and_decay_as_nvidias(void **state) {
    (void)state;
    const char *table = read_text(shared("gr00t/real/tensors.tsv"));
    Json *config = read_json(shared("gr00t/real/config.json"));
    Model *model = gr00t_create(config, NULL, NULL, &(Adaptation){0}, &err);
    assert_ok(model, &err);
    for (ParamRef at = {0}; model_next_param(model, &at);) {
        const char *line = strstr(table, format("\n%s\t", at.param->name));
        if (!line) fail_test("the release has no %s", at.param->name);
        const char *flags = format("\t%d\t%d\n", at.param->bank == BANK_TRAINED, at.param->decays);
        if (strncmp(strchr(line + 1, '\n') + 1 - strlen(flags), flags, strlen(flags)) != 0)
            fail_test("%s does not train or decay as released", at.param->name);
    }
    model_free(model);
    json_object_put(config);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prompts_match_with_either_tokenizer),
        cmocka_unit_test(released_tensors_train_and_decay_as_nvidias),
        cmocka_unit_test(built_in_configs_are_nvidias),
        cmocka_unit_test(version_2_with_long_gops_trains_from_its_proposal),
        cmocka_unit_test(version_3_as_lerobot_writes_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
