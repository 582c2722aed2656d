#!/usr/bin/env bash
# Usage: check_headers.sh PATTERN COMPILER...
# Each public header whose name matches must compile alone, and twice over.
set -euo pipefail
include=$(realpath "$(dirname "$0")/../../include")
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

mapfile -t headers < <(find "$include" -name "$1" -printf '%P\n')
((${#headers[@]}))
for header in "${headers[@]}"; do
    echo "$header"
    printf '#include <%s>\n' "$header" "$header" >"$scratch/alone.c"
    "${@:2}" -I "$include" -c "$scratch/alone.c" -o "$scratch/alone.o"
done
