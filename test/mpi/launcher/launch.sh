#!/usr/bin/env bash
# Usage: launch.sh HAS_DEVICE MPIRUN ARGUMENT...
# Skips a test before its ranks start. They could not do it themselves: Open MPI 4's mpirun may
# crash as it ends a job whose ranks leave early, and then their exit status is lost.
set -euo pipefail
"$1"
exec "${@:2}"
