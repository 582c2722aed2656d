#!/usr/bin/env bash
# Usage: check_module.sh C_COMPILER...
# The Fortran modules must keep up with the C headers, and export no name without the prefix.
set -euo pipefail
cd "$(dirname "$0")/../../.."
module=lib/bindings/cmbuffer.f90

lacks() {
    echo "$module lacks $1"
    exit 1
}

while read -r call; do
    grep -qE "(function|subroutine) $call\(|interface $call$" $module || lacks "$call"
done < <(grep -oP 'cm_(acquire|buffer|cancel|columns|copy|plan|release|step|stream)_\w+' lib/cmbuffer.map | grep -vE 'dlpack|cm_stream_follow')

while read -r constant; do
    grep -q "enumerator :: $constant =" $module || lacks "$constant"
done < <(grep -ohP '^ +\KCM_(BUFFER|COMBINE|COUNT|ERROR|STATE|STEP|TYPE)_\w+' include/cmbuffer/*.h)

grep -oP '(enumerator|c_int\), parameter) :: \K.*' $module |
    sed -E 's/(\w+) = (.*)/_Static_assert(\1 == \2, "\1 differs in Fortran");/' |
    "$@" -I include -include cmbuffer.h -fsyntax-only -x c -

for module in lib/bindings/*.f90; do
    while read -r name; do
        grep -qE "private ::.* $name\b" "$module" || lacks "\"private :: $name\""
    done < <(grep -oP '^ {4}(?![ !])(.*(function|subroutine)|type.* ::) \K(?!cm_|CM_)\w+' "$module")
done
