#!/bin/bash
# A checker that cannot fail would hide every other failure.
. tests/scripts/harness.sh

jobs_of() { run scripts/run-jobs logs < <(printf '%s\n' "$@"); }

# cases NAME LINE...: a program that prints these lines and exits 0.
cases() { write "$1.txt" "${@:2}" && program "$1" "cat $1.txt"; }

test_cases_are_counted_once_and_skips_give_their_reasons() {
    cases good "[ RUN      ] a" "[       OK ] a" "[ RUN      ] b" "skipped: no kettle" \
        "[  SKIPPED ] b" "[  SKIPPED ] 1 test(s), listed below:" "[  SKIPPED ] b"
    jobs_of ./good "exit 0" "skip 'no teapot' ./good"
    expect_status 0
    expect "1 skipped: no kettle"
    expect "1 skipped: no teapot"
    expect "2 passed, 0 failed, 2 skipped"
}

test_a_failed_case_is_shown_without_the_others() {
    cases bad "[ RUN      ] a" "chatter" "[       OK ] a" "[ RUN      ] b" "1 != 2" \
        "[  FAILED  ] b" "[  FAILED  ] 1 test(s), listed below:" "[  FAILED  ] b"
    jobs_of "./bad; exit 1"
    expect_status 1
    expect "1 != 2"
    expect_no chatter
    expect "1 passed, 1 failed, 0 skipped"
}

test_a_leak_an_early_exit_and_an_absent_program_all_fail() {
    cases whole "[ RUN      ] a" "[       OK ] a"
    cases cut "[ RUN      ] a"
    jobs_of "./whole; exit 23" ./cut ./absent
    expect_status 1
    expect "1 passed, 3 failed, 0 skipped"
}

test_a_hang_is_stopped() {
    TEST_SECONDS=1 jobs_of "sleep 600"
    expect "Stopped after TEST_SECONDS=1"
    expect "0 passed, 1 failed, 0 skipped"
}

test_an_empty_run_is_no_success() {
    run scripts/run-jobs logs </dev/null
    expect_status 2
}

test_includes_against_the_layers_are_named() {
    write engine/a.c '#include "models/a.h"' '#include "data/a.h"'
    write models/a.c '#include "kernels/a.h"' '#include <data/of/the/system.h>'
    for layer in kernels data base; do write $layer/a.c '#include "base/a.h"'; done
    run scripts/check-layers
    expect_status 0
    write models/b.c '#include "data/a.h"'
    write kernels/cuda/b.cu '' '# include "base/../engine/a.h"'
    run scripts/check-layers
    expect_status 1
    expect "models/b.c:1: includes data/a.h"
    expect "kernels/cuda/b.cu:2: "
}

run_tests
