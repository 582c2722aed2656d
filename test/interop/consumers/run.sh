#!/usr/bin/env bash
# Usage: run.sh archive FILE, or run.sh git URL
# Installs cmbuffer from there into a scratch home, and builds and runs a program in each way that
# the manual shows. The commands and build files are the manual's own named code blocks.
set -euo pipefail
origin=$1
location=$2
[[ $origin == git ]] || location=$(realpath "$location")
root=$(realpath "$(dirname "$0")/../../..")
HOME=$(mktemp -d)
trap 'rm -rf "$HOME"' EXIT

# block NAME: the code block whose opening line is "```language NAME".
block() {
    cat "$root"/docs/{building,languages}.md | sed -n "/^\`\`\`[a-z]* $1\$/,/^\`\`\`\$/p" |
        sed '1d;$d' | sed "s|\bURL\b|$location|" | grep .
}

follow() {
    local commands
    commands=$(block "$1")
    eval "$commands"
}

# start WAY FILE...: enters a new project that holds those files of this repository.
start() {
    echo "---- $origin: $1"
    mkdir "$HOME/$1"
    cd "$HOME/$1"
    for file in test/interop/consumers/main.c "${@:2}"; do
        cp "$root/$file" .
    done
}

runs_without_the_shared_library() {
    [[ $(readelf --dynamic "$1") != *libcmbuffer* ]]
    "$1"
}

build_with_meson() {
    block meson-project >meson.build
    meson setup build
    ninja -C build
    build/app
}

start subproject
mkdir -p subprojects/packagefiles
[[ $origin == git ]] || cp "$location" subprojects/packagefiles
block "wrap-$origin" >subprojects/cmbuffer.wrap
build_with_meson
test -d build/subprojects/cmbuffer*

start source
[[ $origin == git ]] || cp "$location" .
follow "from-$origin"
follow install
rm -rf "$HOME/source"
cd "$HOME"
follow paths

start pkg-config
follow shared
./app
follow static
runs_without_the_shared_library ./app

start meson
build_with_meson

start cpp docs/examples/cpp/samples.cpp
follow cpp

start fortran docs/examples/fortran/{plate.f90,probe.c}
follow fortran

start python docs/examples/python/{cmbuffer,with_numpy}.py
follow python

start cmake
unset PKG_CONFIG_PATH LD_LIBRARY_PATH
mv "$HOME/.local" "$HOME/moved"
block cmake-project >CMakeLists.txt
cat >>CMakeLists.txt <<'END'
add_executable(static_app main.c)
target_link_libraries(static_app PRIVATE cmbuffer::static)
file(COPY "${cmbuffer_FORTRAN_MODULE}" DESTINATION .)
END
cmake -B build -DCMAKE_PREFIX_PATH="$HOME/moved"
cmake --build build
build/app
runs_without_the_shared_library build/static_app
