#!/bin/bash
# A plain `pip install .` into a clean environment works, with neither torch nor NumPy there.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python3 -m venv "$work/venv"
"$work/venv/bin/pip" install --quiet --disable-pip-version-check "$root"
cd "$work"
venv/bin/ringlet info
venv/bin/ringlet-perf --help >/dev/null
"$root/tests/support/launch" --limit 60 --ranks 2 -- venv/bin/python -c '
import array, ringlet
x = array.array("f", [1])
ringlet.init().allreduce(x)
assert x[0] == 2'
