#!/usr/bin/env bash
# Usage: check_recipes.sh COMPILER [OPTION...]
# The C code of docs/guide.md and docs/steps.md must also compile in the language that is given.
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# One unit takes nvcc much less time than many, but has room for only one main().
for file in guide/*.c steps/*.c; do
    name=${file%.c}
    printf '#define main %s\n#include "%s"\n#undef main\n' "main_${name/\//_}" "$file"
done >"$work/recipes.c"
"$@" -std=c++17 -I. -I../../include -c "$work/recipes.c" -o "$work/recipes.o"
