#!/bin/bash
# Counts the bytes on the test hosts' links, with ranks in shuffled order.
set -euo pipefail

(($# == 1)) || { echo "usage: bytes_test.sh ALLREDUCE_ONCE" >&2; exit 2; }
program=$(realpath "$1")
testnet=$(dirname "$0")/../../scripts/testnet
# shellcheck source=tests/cli/checks.sh
source "$(dirname "$0")/../cli/checks.sh"

if [[ -z ${TESTNET_HOSTS-} ]]; then
  timeout 30 "$testnet" --hosts 1 -- true || exit 77
  exec timeout 200 "$testnet" --hosts 4 -- "$0" "$program"
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
printf 'host%s\n' 2 0 3 1 0 2 1 3 >"$work/hosts"
megabytes=24

# sends HUNDREDTHS ALGORITHM: each host must send so many hundredths of the buffer, plus headers.
sends() {
  local before=() host sent expected
  for host in 0 1 2 3; do read -r "before[host]" _ < <(testnet bytes "host$host"); done
  mpirun --allow-run-as-root --oversubscribe --bind-to none -n 8 --hostfile "$work/hosts" --map-by seq "$program" $megabytes "$2"
  read -ra expected <<<"$1"
  for host in 0 1 2 3; do
    read -r sent _ < <(testnet bytes "host$host")
    sent=$(((sent - before[host]) / megabytes / 10000))
    echo "$2: host$host sent $sent hundredths"
    ((sent >= expected[host] && sent <= expected[host] + 4)) || fail "expected ${expected[host]}"
  done
}

echo "the least possible is 2(H-1)/H, and a ring that enters each host once sends 2(p-1)/p"
for algorithm in adaptive hierarchical_ring circulant torus; do sends '150 150 150 150' $algorithm; done
sends '175 175 175 175' ring

echo "a host on a slow link sends only its input"
echo '{"version": 1, "hosts": [{"name": "host0"}, {"name": "host1", "gbit": 2.5}, {"name": "host2"}, {"name": "host3"}]}' >"$work/slow.json"
RINGLET_TOPOLOGY=$work/slow.json sends '166 100 166 166' adaptive
