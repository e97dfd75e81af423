#!/bin/bash
# Installs a build away from its prefix, and uses it as a stranger would.
set -euo pipefail

build=$(realpath "${1:?usage: install_test.sh BUILD_DIR}")
root=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset LD_LIBRARY_PATH # It may lead to the build's own library.

fail() { echo "FAILED: $*" >&2; exit 1; }
installed() { find "$work/stage" -name "$1" | grep . || fail "$1 is not installed"; }
runs() { timeout 60 "$@" | grep 'rank 0 of 1' || fail "$* did not run"; }

meson install -C "$build" --no-rebuild --quiet --destdir "$work/stage"
library=$(installed libringlet.so)
package=$(installed ringlet.pc)
perf=$(installed ringlet-perf)
config=$(installed ringletConfig.cmake)

echo "pkg-config needs no other package"
words=$(PKG_CONFIG_LIBDIR=${package%/*} PKG_CONFIG_SYSROOT_DIR=$work/stage \
  pkg-config --cflags --libs ringlet)
read -ra flags <<<"$words"
flags+=(-Wall -Wextra -Wpedantic -Werror "-Wl,-rpath,${library%/*}")
cc -std=c11 "$root/examples/allreduce.c" "${flags[@]}" -o in_c
c++ -std=c++20 "$root/examples/allreduce.cpp" -include ringlet/ringlet.h "${flags[@]}" -o in_cpp
runs ./in_c
runs ./in_cpp

echo "a user's codec plugs in"
cc -std=c11 "$root/examples/codec.c" "${flags[@]}" -o with_codec
"$root/scripts/launch" --limit 60 3 ./with_codec >signs
[[ $(grep -Ec 'of 3: 1.0 is first sent as [23]\.[0-9], and on average as 1.0$' signs) == 3 ]] ||
  fail "$(<signs)"

echo "the examples in the docs compile and run"
"$root/tests/packaging/docs_examples.sh" "${flags[@]}"

echo "CMake finds the package where it lies"
for pair in C:c CXX:cpp; do
  language=${pair%:*}
  cmake -S "$root/tests/packaging" -B "$language" -G Ninja -Dringlet_DIR="${config%/*}" \
    -DLANGUAGE="$language" -DSOURCE="$root/examples/allreduce.${pair#*:}"
  cmake --build "$language"
  runs "$language/user"
done

echo "an installed program finds its library"
ldd "$perf" | grep "libringlet.* => $work/stage" || fail "ringlet-perf has a wrong rpath"

echo "exec finds the library for JAX beside libringlet"
command=$(installed ringlet | grep bin/)
jax=$("$command" exec -- printenv MPITRAMPOLINE_LIB)
[[ $jax -ef ${library%/*}/libringlet_jax.so ]] || fail "it found $jax"
ldd "$(installed libringlet_jax_calls.so)" | grep "libringlet.* => $work/stage" || fail "a wrong rpath"

echo "libringlet links neither MPI nor UCX"
readelf --dynamic "$library" >dynamic
nm --dynamic --undefined-only "$library" >imports
if grep -E 'NEEDED.*lib(mpi|uc[mpst])' dynamic; then fail "it links the above"; fi
if grep -E ' (P?MPI|uc[mpst])_' imports; then fail "it needs the above"; fi
