#!/bin/bash
# The recipe of docs/launch.md, under the mpirun on the path.
set -euo pipefail

(($# >= 2)) || { echo "usage: launch_test.sh RINGLET SURVIVOR [--all]" >&2; exit 2; }
ringlet=$(realpath "$1") survivor=$(realpath "$2")
launch=$(dirname "$0")/../support/launch

wrapper=("$ringlet" exec --survive --)

# expect STATUS FINISHERS TEXT COMMAND...: as ranks 0 and 1 on one host, and 2 and 3 on another.
expect() {
  local output status=0
  output=$("$launch" --limit 60 --placement 0011 -- "${wrapper[@]}" "${@:4}" 2>&1) || status=$?
  [[ $status == "$1" && $(grep -c "finished with" <<<"$output") == "$2" && $output == *"$3"* ]] ||
    { echo "FAILED: ${*:4} gave status $status and: $output" >&2; exit 1; }
}

echo "survivors finish, and then mpirun reports the death"
expect 137 3 'rank 0 died of signal 9' "$survivor" 0 9
[[ ${3-} == --all ]] || exit 0
expect 143 3 'rank 2 died of signal 15' "$survivor" 2 15

echo "a job with no fault succeeds"
expect 0 4 '' "$survivor"

echo "a job that fails everywhere is reported"
expect 3 0 'exited with status 3' sh -c 'exit 3'
expect 127 0 'cannot run' no-such-command

echo "without the recipe, mpirun kills the survivors"
wrapper=()
expect 137 0 '' "$survivor" 0 9
