#!/bin/bash
# plan_test.sh RINGLET: plans the example graphs with the command.
set -euo pipefail
ringlet=$1
graphs=$(dirname "$0")/../../examples/graphs

# holds EXPRESSION...: each is true of the JSON `plan` on stdin.
holds() {
  python3 -c 'import json, math, sys
plan = json.load(sys.stdin)
for claim in sys.argv[1:]: assert eval(claim), claim' "$@"
}

"$ringlet" plan "$graphs/mlp.json" | grep '^Optimal'

"$ringlet" plan "$graphs/llama3_8b.json" --json | holds \
  'plan["status"] == "optimal"' \
  'plan["memory"]["peak_bytes"] <= plan["memory"]["limit_bytes"]' \
  'plan["tensors"]["wq"]["copies"] == plan["tensors"]["n1"]["copies"] == 32' \
  'plan["tensors"]["wq"]["hlo"] == plan["tensors"]["d_wq"]["hlo"]' \
  'math.isclose(plan["seconds"]["total"] - plan["seconds"]["compute"],
     sum(e["times"] * m["seconds"] for e in plan["edges"] for m in e["moves"]))'

# Every field of a version 1 graph is still read, and the plan has every field that it had then.
samples=$(dirname "$0")/samples
"$ringlet" plan "$samples/graph-v1.json" --json | python3 -c 'import json, sys
def fields(value, path=""):
    kind = {int: float}.get(type(value), type(value))
    below = value.items() if kind is dict else [("", v) for v in value] if kind is list else []
    return {(path, kind)}.union(*(fields(v, f"{path}/{key}") for key, v in below))
plan, sample = json.load(sys.stdin), json.load(open(sys.argv[1]))
assert plan["version"] == sample["version"] and plan["status"] == "optimal"
assert fields(sample) <= fields(plan), fields(sample) - fields(plan)
for name in "x", "w", "y", "z", "heads", "loss":
    assert plan["tensors"][name]["hlo"] == sample["tensors"][name]["hlo"], name' "$samples/plan-v1.json"

status=0
said=$("$ringlet" plan "$graphs/mlp.json" --memory 1MiB --json) || status=$?
[[ $status == 2 ]]
holds 'plan["status"] == "infeasible"' '"1048576 bytes" in plan["reason"]' <<<"$said"

status=0
said=$("$ringlet" plan "$graphs/mlp.json" --profile no-such-profile.json 2>&1) || status=$?
[[ $status == 1 && $said == *no-such-profile.json* ]]

status=0
said=$("$ringlet" plan "$graphs/mlp.json" --memory 1MiB 2>&1 >/dev/full) || status=$?
[[ $status == 1 && $said == *'cannot write'* ]]
