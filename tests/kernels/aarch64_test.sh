#!/bin/bash
# aarch64_test.sh FOLDER: cross-compiles the kernels' and shm's tests there, and runs them in QEMU.
set -euo pipefail

root=$(realpath "$(dirname "$0")/../..")
build=$1/aarch64
"$root/scripts/install-deps" --aarch64
mkdir -p "$build/include"
cd "$build"

# Highway's library is unpacked, never installed. Its headers, and fmt's, suit any CPU.
if [[ ! -d usr ]]; then
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State=$build"
    -o "Dir::Cache=$build" -o Dir::State::status=/dev/null)
  mkdir -p lists/partial
  "${apt[@]}" update
  "${apt[@]}" download libhwy1
  dpkg -x libhwy1_*.deb .
fi
ln -sfn /usr/include/{hwy,fmt} include/
libraries=$build/usr/lib/aarch64-linux-gnu
gtest=/usr/src/googletest/googletest

printf '%s\n' "$root"/kernels/*.cpp "$root"/shm/*.cpp "$root"/base/{hash,names,text}.cpp \
  "$root"/tests/{kernels,shm}/*.cpp $gtest/src/gtest{-all,_main}.cc |
  xargs --max-procs "$(nproc)" -n1 aarch64-linux-gnu-g++ -std=c++20 -O1 -ffp-contract=off -c \
    -DFMT_HEADER_ONLY -DRINGLET_VERSION='""' -I"$root" -I"$root/include" -isystem include \
    -isystem $gtest -isystem $gtest/include
aarch64-linux-gnu-g++ ./*.o "$libraries/libhwy.so.1" -Wl,-rpath,"$libraries" -o unit_test

# One CPU with NEON alone, and one with SVE.
printf '%s\n' neoverse-n1 max,sve256=on |
  xargs --max-procs 2 -I{} qemu-aarch64 -cpu {} -L /usr/aarch64-linux-gnu ./unit_test --gtest_brief=1
