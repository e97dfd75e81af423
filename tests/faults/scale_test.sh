#!/bin/bash
# Starts 4 ranks on each of 4, 8 and 16 test hosts, and prints what startup-bench finds.
set -euo pipefail

(($# == 1)) || { echo "usage: scale_test.sh STARTUP_BENCH" >&2; exit 2; }
bench=$(realpath "$1")
testnet=$(dirname "$0")/../../scripts/testnet
# shellcheck source=tests/cli/checks.sh
source "$(dirname "$0")/../cli/checks.sh"
timeout 30 "$testnet" --hosts 1 -- true || exit 77

for hosts in 4 8 16; do
  slots=$(seq -s, -f 'host%g:4' 0 $((hosts - 1)))
  output=$(timeout 250 "$testnet" --hosts $hosts -- mpirun -H "$slots" "$bench" </dev/null)
  echo "$hosts hosts: ${output//$'\n'/; }"
done
