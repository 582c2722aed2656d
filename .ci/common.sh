# What the steps share. They run in the repository's root and write only under $work.
# shellcheck shell=bash
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
work=${CI_WORK:-$PWD/build-ci}
mkdir -p "$work"
export PATH=$work/python/bin:$PATH
export C_INCLUDE_PATH=$work/dlpack/include

# sources PATTERN...: the project's files that match, committed or not.
sources() {
    git ls-files --cached --others --exclude-standard -- "$@"
}

# configure_without_cuda NAME OPTION...: sets up $work/NAME with the simulated device alone.
configure_without_cuda() {
    [[ -e $work/$1/build.ninja ]] || meson setup "$work/$1" -Dcuda=disabled -Dtests=enabled "${@:2}"
}

# run_quick_suite NAME: the tests that stay quick, and meaningful, in an instrumented build.
run_quick_suite() {
    meson test -C "$work/$1" --suite sim --no-suite mpi --no-suite long \
        --timeout-multiplier 5 --print-errorlogs
}
