#!/bin/bash
# Runs programs through `ringlet exec`, alone and under the mpirun on the path.
# shellcheck disable=SC2016 # The ranks' shells expand the quoted variables.
set -euo pipefail

(($# == 2)) || { echo "usage: exec_test.sh RINGLET RINGLET_PERF" >&2; exit 2; }
ringlet=$(realpath "$1") perf=$(realpath "$2")
root=$(dirname "$0")/../..
work=$(realpath "$(mktemp -d)")
trap 'rm -rf "$work"' EXIT

# shellcheck source=tests/cli/checks.sh
source "$root/tests/cli/checks.sh"

echo "the command gets its words and gives its status"
same '<--mpi><[1,2]><><--><a b>' "$("$ringlet" exec -- printf '<%s>' --mpi '[1,2]' '' -- 'a b')"
refused 3 '' "$ringlet" exec -- sh -c 'exit 3'

echo "a command that cannot run gives a shell's status"
refused 127 "cannot run 'no-such-command'" "$ringlet" exec -- no-such-command
refused 126 'Permission denied' "$ringlet" exec -- "$work"
refused 1 usage "$ringlet" exec --
refused 1 usage "$ringlet" exec true
refused 1 usage "$ringlet" exec --pmi -- true

echo "without a launcher no rank is made up"
refused 1 '' "$ringlet" exec -- printenv RANK

echo "--mpi puts the drop-in before the user's own libraries"
for tree in "$work/tree" "$work/a b"; do
  mkdir -p "$tree/cli" "$tree/bindings/mpi"
  cp "$ringlet" "$tree/cli"
done
refused 1 'libringlet_mpi.so is not installed' \
  env -u LD_LIBRARY_PATH "$work/tree/cli/ringlet" exec --mpi -- true
drop_in=$work/tree/bindings/mpi/libringlet_mpi.so
cc -shared -x c /dev/null -o "$drop_in"
same "$drop_in:libm.so.6" \
  "$(LD_PRELOAD=libm.so.6 LD_LIBRARY_PATH='' "$work/tree/cli/ringlet" exec --mpi -- printenv LD_PRELOAD)"
cp "$drop_in" "$work/a b/bindings/mpi"
refused 1 'no space or colon' env -u LD_LIBRARY_PATH "$work/a b/cli/ringlet" exec --mpi -- true

show=("$ringlet" exec -- sh -c 'echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $MASTER_ADDR')

echo "ranks of one host meet on loopback"
same '0/2 0/2 127.0.0.1,1/2 1/2 127.0.0.1' "$(on 00 "${show[@]}" | sort | paste -sd,)"

echo "the user's variables win"
same 'mine,mine' "$(on 00 env MASTER_ADDR=mine "$ringlet" exec -- printenv MASTER_ADDR | paste -sd,)"

echo "the command inherits no ignored signal"
state='grep -E "^Sig(Ign|Blk)" /proc/self/status'
same "$(on 0 sh -c "$state")" "$(on 0 "$ringlet" exec -- sh -c "$state")"

echo "the command can still start Ringlet and MPI"
sweep=("$perf" --rounds 1 --turn 0 --sizes 8)
for _ in {1..10}; do # A rank that starts PMIx a second time meets races in the server.
  on 0100 "$ringlet" exec -- "${sweep[@]}" | grep 'All results are right' || fail "it did not start"
done
mpicc=$(dirname "$(realpath "$(command -v mpirun)")")/mpicc
OMPI_CC=cc "$mpicc" "$root/tests/cli/mpi_hello.c" -o "$work/hello"
for placement in 000 010; do
  same '3 ranks' "$(on $placement "$ringlet" exec -- "$work/hello")"
done

"$root/scripts/testnet" --hosts 1 -- true || { echo "skipped: the tests on several hosts"; exit; }

echo "ranks of several hosts agree on rank 0's address and on a port"
same '0/3 0/2 10.77.0.2,1/3 0/1 10.77.0.2,2/3 1/2 10.77.0.2' "$(on 101 "${show[@]}" | sort | paste -sd,)"
same 1 "$(on 101 "$ringlet" exec -- printenv MASTER_PORT | sort -u | wc -l)"

echo "a rank on another host that never starts is given up at the timeout"
late='[ "$PMIX_RANK" = 0 ] || exec sleep 1000; RINGLET_TIMEOUT=1s exec "$@"'
refused 1 'PMIx could not wait for the other ranks' on 01 sh -c "$late" sh "${sweep[@]}"

echo "a bridge that every host has is passed over, and so is a name that maps to loopback"
bridged='ip link add docker0 type veth peer name inside && ip address add 172.17.0.1/16 dev docker0 &&
  ip link set inside up && ip link set docker0 up && hostname localhost && sleep 1 && exec "$@"'
same '0/2 0/1 10.77.0.1,1/2 0/1 10.77.0.1' \
  "$(on 01 sh -c "$bridged" sh "${show[@]}" | sort | paste -sd,)"
