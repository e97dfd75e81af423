#!/bin/bash
# crowd_test.sh COPIES COMMAND...: runs that many copies at once, each on test hosts of its own. The
# load widens the gaps between two polls, and so shows races that a quiet machine never does.
set -euo pipefail

copies=()
for ((i = 0; i < $1; i++)); do
  "$(dirname "$0")/../support/launch" --limit 400 -- "${@:2}" &
  copies+=($!)
done
status=0
for copy in "${copies[@]}"; do wait "$copy" || status=$?; done
exit $status
