#!/bin/bash
# Installs the last commit by one route into a clean place, and trains with it outside the checkout.
set -euo pipefail

root=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset LD_LIBRARY_PATH PYTHONPATH
# shellcheck source=tests/cli/checks.sh
source "$root/tests/cli/checks.sh"
launch=("$root/scripts/launch" --limit 200)
pip=(venv/bin/pip --quiet --disable-pip-version-check)

from_archive() {
  git clone --quiet "$root" clone
  meson setup clone/build clone
  meson dist -C clone/build --no-tests
  tar xf clone/build/meson-dist/ringlet-*.tar.xz
  mv ringlet-* source
  rm -rf clone
  meson setup source/build source --prefix "$work/prefix" --libdir lib
  meson install -C source/build --quiet
  cp -r source/examples/fashion_mnist trainer
  rm -rf source

  prefix/bin/ringlet info
  read -ra flags <<<"$(PKG_CONFIG_PATH=prefix/lib/pkgconfig pkg-config --cflags --libs ringlet zlib)"
  c++ -std=c++20 -O3 trainer/*.cpp "${flags[@]}" -Wl,-rpath,"$work/prefix/lib" -o train
  has "OK: test accuracy" "$("${launch[@]}" 4 ./train)"
}

from_git() {
  python3 -m venv venv
  "${pip[@]}" install "git+file://$root"
  venv/bin/ringlet info
  venv/bin/ringlet-perf --help >/dev/null
  echo "it needs neither torch nor NumPy"
  "${launch[@]}" 2 venv/bin/python -c '
import array, ringlet
x = array.array("f", [1])
ringlet.init().allreduce(x)
assert x[0] == 2'
  "${pip[@]}" install numpy
  cp "$root/examples/train.py" .
  output=$("${launch[@]}" 4 venv/bin/ringlet exec -- venv/bin/python train.py)
  for rank in 0 1 2 3; do has "rank $rank of 4: y = 3.000 x -1.000" "$output"; done
}

case $* in
  archive) from_archive ;;
  git) from_git ;;
  *) echo "usage: stranger_test.sh archive|git" >&2; exit 2 ;;
esac
