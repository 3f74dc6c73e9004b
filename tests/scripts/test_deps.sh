#!/bin/bash
. tests/scripts/harness.sh

deps() { run env "$@" scripts/deps build feature test; }
look_at_calls() { run cat "$calls"; }
user_is() { stub id "echo $1"; }

gpu_with_driver_for() {
    stub nvidia-smi "echo 'GPU 0: NVIDIA L40S'; echo '| Driver Version: 550   CUDA Version: $1  |'"
}

# installer NAME VERB FOLDER: a package manager whose VERB puts the libraries and MPI in FOLDER.
installer() {
    required_libraries "$3"
    mpi "$3"
    cp -r "$3" "$machine/$1.payload" && rm -r "$3"
    stub "$1" "[[ \" \$* \" != *' $2 '* ]] || cp -rT '$machine/$1.payload' '$3'"
}

apt() {
    installer apt-get install "$machine/usr"
    stub apt-cache
    PATH=$PATH:$machine/usr/bin
}

test_a_complete_machine_installs_nothing() {
    required_libraries "$machine/usr" && mpi "$machine"
    user_is 0 && stub apt-get && stub conda
    deps
    expect_status 0
    look_at_calls
    expect_no apt-get
    expect_no conda
}

test_root_uses_apt_for_what_is_missing() {
    user_is 0 && apt && stub conda
    pkg_config_files "$machine/usr" json-c
    deps
    expect_status 0
    look_at_calls
    expect "libpcre2-dev libutf8proc-dev"
    expect "libopenmpi-dev openmpi-bin libcmocka-dev"
    expect_no libjson-c-dev
    expect_no conda
    expect_no cuda
}

test_sudo_is_used_if_it_asks_for_no_password() {
    # shellcheck disable=SC2016
    user_is 1000 && apt && stub true && stub sudo '[[ $1 == -n ]] && exec "${@:2}"'
    deps
    expect_status 0
    look_at_calls
    expect "sudo -n env DEBIAN_FRONTEND=noninteractive apt-get"
}

test_a_user_without_root_gets_conda_forge() {
    user_is 1000 && apt && stub sudo 'exit 1'
    installer mamba create "$PWD/.deps"
    deps
    expect_status 0
    look_at_calls
    expect "--prefix $PWD/.deps --override-channels --channel conda-forge json-c pcre2"
    expect_no apt-get
    expect_no cuda
}

test_conda_adds_to_its_folder_what_apt_could_not_give() {
    user_is 0 && stub apt-get 'exit 100'
    installer conda install "$PWD/.deps"
    mkdir -p .deps/conda-meta
    deps
    expect_status 0
}

test_with_no_way_to_install_the_list_is_printed() {
    user_is 1000
    required_libraries "$machine/usr" && rm "$machine/usr/lib/pkgconfig/libutf8proc.pc"
    deps MPI=no
    expect_status 1
    expect $'sudo apt-get install libutf8proc-dev\n'
    expect $'sudo dnf install utf8proc-devel\n'
    expect "conda-forge libutf8proc"
}

test_a_missing_feature_fails_only_if_it_was_asked_for() {
    user_is 1000 && required_libraries "$machine/usr"
    deps
    expect_status 0
    expect "Could not install: mpi."
    deps MPI=yes
    expect_status 1
    deps MPI=no CUDA=yes
    expect_status 1
}

test_a_gpu_without_a_toolkit_gets_one_that_its_driver_can_run() {
    user_is 1000 && required_libraries "$machine/usr" && mpi "$machine"
    gpu_with_driver_for 12.6 && stub micromamba
    deps CUDA=no
    look_at_calls
    expect_no micromamba
    deps
    look_at_calls
    expect "cuda-nvcc-impl cuda-cudart-dev libcublas-dev nccl cuda-version>=12.1,<=12.6"
}

test_nvidias_apt_repository_is_used_where_it_is_set_up() {
    user_is 0 && required_libraries "$machine/usr" && mpi "$machine"
    gpu_with_driver_for 12.6 && stub apt-get
    stub apt-cache "printf '%s\n' cuda-nvcc-{13-0,12-4,12-10,12-6,11-8} \
        'libnccl-dev | '{2.28.3-1+cuda13.0,2.27.7-1+cuda12.9}' | repository'"
    deps
    look_at_calls
    expect "cuda-nvcc-12-6 cuda-cudart-dev-12-6 libcublas-dev-12-6 libnccl2=2.27.7-1+cuda12.9"
}

run_tests
