#!/bin/bash
# In a copy of the sources, adds a field to every C++ input struct as base/inputs.hpp says. The
# library must then export the same symbols, and run the programs that were built before.
#
#   grown_test.sh PROGRAM    PROGRAM is 0.1.0/program.cpp, built against today's headers
set -euo pipefail

program=$(realpath "${1:?usage: grown_test.sh PROGRAM}")
root=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tar -C "$root" --exclude='./build*' --exclude='./.*' -c . | tar -C "$work" -x
cd "$work"

fail() { echo "FAILED: $*" >&2; exit 1; }

mapfile -t structs < <(sed -En 's/^RINGLET_FIELDS\((\w+),.*/\1/p' ./*/inputs.hpp)
((${#structs[@]} > 0)) || fail "no input struct was found"
for struct in "${structs[@]}"; do
  sed -i "/^struct $struct {/,/^};/ s/^};/  std::string_view added = \"a default\";\n};/" \
    include/ringlet/*.hpp
done
[[ $(cat include/ringlet/*.hpp | grep -c 'added = ') == "${#structs[@]}" ]] ||
  fail "not all of ${structs[*]} have grown"
sed -i -Ez 's/(\nRINGLET_FIELDS\([^)]*)/\1, added/g' ./*/inputs.hpp
sed -i 's/] = blueprint;/, added&/' topology/*.cpp # A structured binding names every field.
sed -i 's/^#define RINGLET_INPUTS .*/&_grown/' include/ringlet/sized.hpp

meson setup build -Doptimization=0 >/dev/null
library=$(find "$work/build" -maxdepth 1 -name 'libringlet.so.0.*.p')
library=${library%.p}
ninja -C build -j "${TEST_JOBS:-$(nproc)}" "${library##*/}"

"$root/tests/packaging/symbols_test.sh" "$library" libringlet.so.0
for run in "$root"/tests/releases/*/run; do "$run" c++ "$library"; done
export LD_LIBRARY_PATH=$work/build
[[ $(ldd "$program") == *"=> $work/build/"* ]] || fail "$program does not load the grown library"
"$root/tests/support/launch" --placement 010 -- env "LD_LIBRARY_PATH=$LD_LIBRARY_PATH" "$program"
