#!/bin/bash
# symbols_test.sh LIBRARY SONAME: the library exports what its list in packaging/ says, and no more.
set -euo pipefail
export LC_ALL=C

library=${1:?usage: symbols_test.sh LIBRARY SONAME}
soname=$2
root=$(realpath "$(dirname "$0")/../..")
list=$root/packaging/${soname%%.*}.symbols

fail() { echo "FAILED: $*" >&2; exit 1; }

[[ $(readelf --dynamic "$library") == *"soname: [$soname]"* ]] || fail "its soname is not $soname"

# A class with no virtual function out of line has its tables in each binary that uses them, so
# whether we have them is up to the compiler.
incidental='^_ZT[ISV]N7ringlet(5Error|15CodecParameters|11TensorCodec|10Aggregator|10LocalSteps)E$'
exported=$(nm --dynamic --defined-only --format=just-symbols "$library" | grep -Ev "$incidental" | sort)
if ! difference=$(diff "$list" - <<<"$exported"); then
  grep '^[<>]' <<<"$difference" | while read -r side name; do
    echo "$side $name ($(c++filt "$name"))"
  done
  fail "programs may need a name with <. If one with > is meant to be public, add it to $list"
fi

if [[ $soname == libringlet.* ]]; then
  declared=$(sed -En 's/^RINGLET_EXPORT [^(]*\b(\w+)\(.*/\1/p' "$root"/include/ringlet/*.h | sort)
  diff <(grep -v ^_Z "$list") - <<<"$declared" || fail "the C headers (>) and the library (<) differ"
fi
