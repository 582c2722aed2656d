#!/usr/bin/env bash
# Usage: check_fortran_module.sh C_COMPILER...
# The Fortran module must have every buffer call, and the constants of the C headers.
set -euo pipefail
cd "$(dirname "$0")/../.."
module=lib/interop/cmbuffer.f90

grep -oP 'cm_buffer_\w+' lib/cmbuffer.map | grep -v dlpack | while read -r call; do
    grep -qE "(function|subroutine) $call\(" $module || { echo "$module lacks $call" && exit 1; }
done

grep -oP '(enumerator|c_int\), parameter) :: \K.*' $module |
    sed -E 's/(\w+) = (.*)/_Static_assert(\1 == \2, "\1 differs in Fortran");/' |
    "$@" -I include -include cmbuffer.h -fsyntax-only -x c -
