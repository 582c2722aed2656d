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
    local again=()
    [[ ! -e $work/$1/build.ninja ]] || again=(--reconfigure)
    meson setup "${again[@]}" "$work/$1" -Dcuda=disabled -Dtests=enabled "${@:2}"
}

# run_instrumented NAME [PATTERN]: builds and runs the tests on the simulated device, but for those
# that match. Where a test also runs with a seed, only those of threads run without one too.
run_instrumented() {
    local all name chosen=()
    all=$(meson test -C "$work/$1" --no-rebuild --list --suite sim --no-suite mpi | sed 's|.* / ||')
    for name in $all; do
        [[ -z ${2:-} || ! $name =~ $2 ]] || continue
        if [[ $name != *-sim || $name == *threads* ]] ||
            ! grep -qxF "${name%-sim}-seeded" <<<"$all"; then
            chosen+=("$name")
        fi
    done
    meson test -C "$work/$1" --timeout-multiplier 5 --print-errorlogs "${chosen[@]}"
}

# For builds that show only that the packaging works.
build_without_optimization() {
    export CFLAGS="-O0 -g0"
}
