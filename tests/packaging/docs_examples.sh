#!/bin/bash
# docs_examples.sh FLAG...: compiles the C and C++ examples of the README and docs/ in the current
# folder, and runs each on two ranks. One with no main is put into docs_frame.cpp.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
root=$here/../..

mkdir docs_examples
cd docs_examples
# shellcheck disable=SC2016 # The dollars are awk's.
awk '/^```/ { file = "" }
     file { print > file }
     /^```(c|cpp)$/ { n = split(FILENAME, path, "/"); file = path[n] "-" FNR "." substr($0, 4) }' \
  "$root/README.md" "$root"/docs/*.md

for example in *.c *.cpp; do
  echo "$example"
  if [[ $example == architecture.md-* ]]; then # It quotes the library's own source.
    while read -r line; do grep -rqF "$line" "$root/collectives"; done <"$example"
    continue
  elif [[ $example == *.c ]]; then
    cc -std=c11 "$example" "$@" -o example
  elif grep -q '^int main' "$example"; then
    c++ -std=c++20 "$example" "$@" -o example
  else
    sed -n '/^#include/p' "$example" >includes.inc
    sed '/^#include/d' "$example" >statements.inc
    c++ -std=c++20 -I. "$here/docs_frame.cpp" "$@" -o example
  fi
  "$root/scripts/launch" --limit 60 2 ./example
done
