#!/bin/bash
# Runs ringlet-perf briefly, and checks what it prints. Nothing here depends on speed.
set -euo pipefail

perf=${1:?usage: perf_test.sh RINGLET_PERF}
launch=$(dirname "$0")/../../scripts/launch

fail() { echo "FAILED: $*" >&2; exit 1; }

# sweep RANKS OPTION...
sweep() { "$launch" --limit 120 "$1" "$perf" --rounds 1 --turn 0 "${@:2}"; }

# Reads JSON, and checks Python expressions over it: report, sweeps and rows.
holds() {
  python3 -c 'import json, math, sys
report = json.load(sys.stdin)
sweeps = report["sweeps"]
rows = [row for sweep in sweeps for row in sweep["rows"]]
for claim in ["report[\"right\"] and all(r[\"right\"] and r[\"time_us\"] > 0 for r in rows)"] + sys.argv[1:]:
    if not eval(claim):
        sys.exit(f"FAILED: {claim}\n{json.dumps(report)}")' "$@"
}

# refused TEXT OPTION...
refused() {
  local output
  if output=$(timeout 60 "$perf" "${@:2}" 2>&1); then fail "it took ${*:2}"; fi
  [[ $output == *"$1"* ]] || fail "${*:2} gave '$output', without '$1'"
}

echo "sizes and bandwidths follow nccl-tests"
sweep 3 --json -c allreduce,all_gather,broadcast --min 100 --max 40k --factor 20 | holds \
  'report["ranks"] == 3 and report["hosts"] == 1' \
  '[r["bytes"] for r in rows] == [100, 2000, 40000, 96, 1992, 39996, 100, 2000, 40000]' \
  'all(math.isclose(r["algbw_gb_s"], r["bytes"] / r["time_us"] / 1e3) for r in rows)' \
  '[round(3 * r["busbw_gb_s"] / r["algbw_gb_s"], 6) for r in rows[::3]] == [4, 2, 3]'

echo "every collective and algorithm is right, in each mode and in place"
for options in "--root 1" "--in-place --root 2" "--mode nonblocking" "--mode persistent"; do
  # shellcheck disable=SC2086 # The options are several words.
  sweep 3 --json -c all -a all --sizes 0,100,300k $options | holds 'len(sweeps) == 16'
done

echo "every type and operator is right"
sweep 3 --json -t all -o all --sizes 70k 2>/dev/null | holds 'len({s["type"] for s in sweeps}) == 16'

echo "codecs take turns, and their error is measured"
sweep 3 --json -c all -t f32,bf16 --sizes 100k --codec none --codec int4:links=all \
  --codec topk:ratio=0.1,links=all 2>/dev/null | holds 'len(sweeps) == 16' \
  'all("codec" not in r for r in rows[::3])' \
  'all(1e-3 < q["error"] < 0.03 < s["error"] < 1 for q, s in zip(rows[1::3], rows[2::3]))'
sweep 3 --json -c all -a all -t f16 --sizes 0,100,30k --in-place --codec int8:links=all 2>/dev/null |
  holds 'all(r["error"] < 2e-4 for r in rows)'

echo "buffers do not count as extra memory"
sweep 2 --json --sizes 64M | holds '0 < rows[0]["extra_bytes"] < 32 << 20'

echo "tables end in a verdict"
sweep 2 --sizes 8 | grep 'All results are right' || fail "there is no verdict"

if ldd "$perf" | grep libmpi >/dev/null; then
  echo "MPI takes turns, and is checked too"
  sweep 3 --json --vs-mpi -c all --sizes 100,40k | holds \
    'all(math.isclose(r["speedup"], m["time_us"] / r["time_us"]) for r, m in zip(rows[::2], rows[1::2]))' \
    'math.isclose(sweeps[1]["geometric_mean_speedup"]["auto"] ** 2, rows[2]["speedup"] * rows[4]["speedup"])'
  sweep 3 --json --vs-mpi -c all --sizes 40k --in-place --root 1 | holds
fi

echo "bad arguments are refused by name"
refused "unknown collective 'reduction'" -c reduction
refused "unknown type 'f33'" -t f33
refused "unknown algorithm 'magic'" -a magic
refused "codec 'int3'" --codec int3
refused "unknown mode 'eager'" --mode eager
refused "'lots' is not a size" --max lots
refused "--min is above --max" --min 2k --max 1k
refused "--factor must be above 1" --factor 1
refused "a list is empty" --sizes ,
refused "excludes" --sizes 8 --min 8
refused "--rounds" --rounds 0
refused "bit_xor" -o bit_xor
refused "root" -c broadcast --root 1
