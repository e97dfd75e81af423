#!/bin/bash
# Runs `ringlet topo`, `simulate`, `verify` and `calibrate`.
set -euo pipefail

(($# == 1)) || { echo "usage: cluster_test.sh RINGLET" >&2; exit 2; }
ringlet=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# shellcheck source=tests/cli/checks.sh
source "$(dirname "$0")/checks.sh"

# ask EXPRESSION: evaluates it on the JSON document d from stdin.
ask() { python3 -c "import json, sys; d = json.load(sys.stdin); print($1)"; }

echo "topo shows a job's ranks by host, and its JSON is a topology file"
tree=$(on 0110 "$ringlet" topo)
has 'cluster: 4 ranks' "$tree"
if [[ $tree == *host1* ]]; then has 'host0 to host1: UCX on eth0, to 10.77.0.2' "$tree"; fi
on 0110 "$ringlet" topo --json >"$work/job.json"
same 4 "$(ask 'sum(len(host["ranks"]) for host in d["hosts"])' <"$work/job.json")"
same "$tree" "$(RINGLET_TOPOLOGY=$work/job.json on 0110 "$ringlet" topo)"
RINGLET_TOPOLOGY=$work/job.json refused 1 'expects 4 ranks, but the job has 3' on 011 "$ringlet" topo
"$ringlet" topo --pod 16x4 --slices 2 --json >"$work/pod.json"
same "$("$ringlet" topo --pod 16x4 --slices 2)" "$("$ringlet" topo --topology "$work/pod.json")"
has 'wrapped around in x' "$("$ringlet" topo --topology "$work/pod.json")"
echo '{"version": 1, "hosts": [{"name": "a"}, {"name": "b"}]}' >"$work/two.json"
refused 1 'in 1 slices, not in 2' "$ringlet" topo --topology "$work/two.json" --slices 2
echo '{"version": 1, "slice_gbit": 100, "cluster_gbit": 1.5}' >"$work/rates.json"
same '100 1.5' "$("$ringlet" topo --topology "$work/rates.json" --json | ask 'd["slice_gbit"], d["cluster_gbit"]')"
refused 1 'cannot write' bash -c "'$ringlet' topo --hosts 2 --json >/dev/full"
printf '%s' '{"version": 1, "\u001b[2J": 0}' >"$work/escape.json"
refused 1 '?[2J' "$ringlet" topo --topology "$work/escape.json"

echo "a host's name stays text"
cat >"$work/odd.json" <<'END'
{"version": 1, "hosts": [{"name": "a\"] r0 -> r9 [\\N &lt;\u001b[2J\né"}, {"name": "b"}]}
END
same True "$("$ringlet" topo --topology "$work/odd.json" --json | ask "d['hosts'][0]['name'] == json.load(open('$work/odd.json'))['hosts'][0]['name']")"
has '?[2J?é' "$("$ringlet" topo --topology "$work/odd.json")"
picture=$("$ringlet" topo --topology "$work/odd.json" --dot | dot -Tsvg)
same 2 "$(grep -c 'class="edge"' <<<"$picture")"
has '[\N &amp;lt;' "$picture"

echo "simulate lists every algorithm, the bound and the choice, and says that it is simulated"
big=(--hosts 1024 --ranks-per-host 4 --collective allreduce --bytes 1G)
table=$("$ringlet" simulate "${big[@]}")
for words in 'Simulated' 'lower bound' '* hierarchical_ring' 'double_tree'; do has "$words" "$table"; done
same True "$("$ringlet" simulate "${big[@]}" --json | ask 'd["simulated"] and 1.7 < d["lower_bound_seconds"] < d["estimates"][0]["seconds"]')"
has 'is ring, because of the settings' "$(RINGLET_ALGORITHM=ring "$ringlet" simulate --hosts 9 --bytes 8)"
has 'on 3 ranks' "$(on 010 "$ringlet" simulate --codec int8)"
refused 1 'a cluster has 1 to 65535 ranks' "$ringlet" simulate --hosts 65535 --ranks-per-host 2
refused 1 'is not a machine' "$ringlet" simulate --machine 'package:1000 core:1000 pu:1000'
refused 1 "'1 GiBs' is not a size" "$ringlet" simulate --hosts 2 --bytes '1 GiBs'

echo "verify proves, also at 4096 ranks"
has 'algorithms are right on 70 ranks' "$("$ringlet" verify --ranks 70)"
has 'right on 1 to 33 ranks' "$("$ringlet" verify --algorithm circulant)"
has 'right on 4096 ranks' "$("$ringlet" verify --ranks 4096 --algorithm double_tree)"
refused 1 'no such algorithm' "$ringlet" verify --algorithm spiral

echo "calibrate saves a profile that jobs and simulations take"
refused 1 'start it with mpirun' "$ringlet" calibrate
refused 1 'cannot write' on 01 "$ringlet" calibrate --output "$work/absent/profile.json"
on 010 "$ringlet" calibrate --seconds 2 --output "$work/profile.json"
has 'by the profile' "$("$ringlet" simulate --hosts 64 --profile "$work/profile.json")"
has 'median prediction error' "$(RINGLET_PROFILE=$work/profile.json on 010 "$ringlet" calibrate --check --seconds 1)"
