#!/usr/bin/env bash
# Usage: check_mistakes.sh ARRAYS_TEST FORTRAN_COMPILER...
# Mistakes with no status to return: some must stop the program, and the others must not compile.
set -euo pipefail
interop=$(realpath "$(dirname "$0")/../../../lib/bindings")
compiler=("${@:2}")

program=$1

# stops MISTAKE MESSAGE
stops() {
    local said
    if said=$("$program" "$1" 2>&1); then
        echo "the mistake \"$1\" was accepted"
        exit 1
    fi
    grep "$2" <<<"$said"
}

stops shape "cm_array: the shape does not fit in 32 elements"
stops closed "cm_array: the access is not open"
stops section "cm_section: the extent has 2 dimensions, but the bounds have 3 and 3"
CM_BACKEND='' CUDA_VISIBLE_DEVICES=-1 stops no-gpu "CM_BACKEND=sim"

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"
"${compiler[@]}" -fsyntax-only "$interop"/cmbuffer{,_arrays}.f90

can_wrap() {
    cat >wrap.f90 <<END
use cmbuffer_arrays
real, target :: a(4, 4)
real :: no_target(4)
complex, target :: z(4)
type(c_ptr) :: x
call cm_check(cm_buffer_wrap_array($1, x))
end
END
    "${compiler[@]}" -fsyntax-only wrap.f90 2>/dev/null
}

can_wrap "a(:, 2)"
for array in "a(2, :)" "a + 1" "a([1, 2], 1)" "z%re" no_target; do
    if can_wrap "$array"; then
        echo "wrapping $array compiles"
        exit 1
    fi
done
