#!/bin/bash
# Builds the repaired wheel of the last commit. It installs it on a bare Debian, which has Python
# but no compiler, UCX or MPI, and then under the MPIs of this machine.
set -euo pipefail

root=$(realpath "$(dirname "$0")/../..")
# shellcheck source=tests/cli/checks.sh
source "$root/tests/cli/checks.sh"
unset LD_LIBRARY_PATH PYTHONPATH
bare=$root/.cache/bare
average='
import array, ringlet
with ringlet.init() as comm:
    x = array.array("f", [comm.rank]) * 1_000_000
    comm.allreduce(x, op="avg")
    assert min(x) == max(x) == 0.5 and comm.host_of(0) != comm.host_of(1)'

# in_bare COMMAND...: runs it in the bare system, with $WORK as /mnt.
in_bare() {
  # shellcheck disable=SC2016 # The inner shell expands these.
  unshare --mount sh -ec 'for place in dev proc sys; do mount --rbind /$place "$0/$place"; done
    mount --bind "$WORK" "$0/mnt"
    exec chroot "$0" env PATH=/mnt/bare/bin:/usr/bin TMPDIR=/tmp "$@"' "$bare" "$@"
}

# The script calls itself on the test hosts, as `wheel_test.sh WAY COMMAND...`.
case ${1-} in
  bare) in_bare "${@:2}"; exit ;;
  across)
    export RINGLET_RENDEZVOUS=10.77.0.1:29500 RINGLET_SIZE=2
    RINGLET_RANK=1 testnet on host1 "$0" bare "${@:2}" &
    RINGLET_RANK=0 in_bare "${@:2}"
    wait $!
    exit
    ;;
esac
across() { timeout 100 "$root/scripts/testnet" -- "$0" across "$@"; }

((EUID == 0)) && "$root/scripts/testnet" -- true || exit 77
if [[ ! -e $bare/complete ]]; then
  "$root/scripts/install-deps" --bare
  rm -rf "$bare"
  debootstrap --variant=minbase --include=python3-venv bookworm "$bare" >/dev/null
  touch "$bare/complete"
fi

WORK=$(mktemp -d)
export WORK
trap 'rm -rf "$WORK"' EXIT
git clone --quiet "$root" "$WORK/clone"
mv "$(PYTHON=/usr/bin/python3 "$WORK/clone/scripts/build-wheel")" "$WORK"
rm -rf "$WORK/clone"
wheel=$(basename "$WORK"/*.whl)
has manylinux "$wheel"

echo "on a bare system"
in_bare python3 -m venv /mnt/bare
in_bare pip install --quiet --no-index "/mnt/$wheel"
in_bare ringlet info
cp "$root/examples/graphs/mlp.json" "$WORK"
has Optimal "$(in_bare ringlet plan /mnt/mlp.json)"
output=$(across python -c "$average" 2>&1) || fail "$output"
has 'using TCP without UCX' "$output"
across ringlet-perf --sizes 8,1M
echo "a key of more than 24 bytes" >"$WORK/key"
RINGLET_KEY_FILE=/mnt/key across python -c "$average"

echo "under mpirun, with this machine's UCX and beside its MPI"
/usr/bin/python3 -m venv --system-site-packages "$WORK/here"
"$WORK/here/bin/pip" install --quiet --no-index "$WORK/$wheel"
PATH=$WORK/here/bin:$PATH
same '' "$(on 01 python -c "$average" 2>&1)"
on 01 python -c "from mpi4py import MPI$average"
on 01 ringlet exec -- python -c "$average"$'\nfrom mpi4py import MPI'
mpicc "$root/tests/cli/mpi_hello.c" -o "$WORK/hello"
output=$(RINGLET_LOG=info on 01 ringlet exec --mpi -- "$WORK/hello" 2>&1) || fail "$output"
has ' 2 taken' "$output"

echo "one host has UCX, and the other has none"
export RINGLET_RENDEZVOUS=10.77.0.1:29500 RINGLET_SIZE=2
# shellcheck disable=SC2016 # The inner shell expands these.
timeout 100 "$root/scripts/testnet" -- bash -ec 'RINGLET_RANK=1 testnet on host1 "$0" bare "$@" &
  RINGLET_RANK=0 "$@"; wait $!' "$0" python -c "$average"
unset RINGLET_RENDEZVOUS RINGLET_SIZE

echo "PyTorch's backend compiles against it"
mkdir "$WORK/package"
"$WORK/here/bin/pip" install --quiet --no-index --target "$WORK/package" "$WORK/$wheel"
"$root/tests/support/with-python" env PYTHONPATH="$WORK/package" XDG_CACHE_HOME="$WORK" \
  "$root/tests/support/launch" -- "$root/tests/support/torchrun" 2 "$root/examples/torch_ddp.py"
