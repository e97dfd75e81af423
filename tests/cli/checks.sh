#!/bin/bash
# For the tests of commands to source.

fail() { echo "FAILED: $*" >&2; exit 1; }
same() { [[ $1 == "$2" ]] || fail "expected '$1', got '$2'"; }
has() { [[ $2 == *"$1"* ]] || fail "expected '$1' in '$2'"; }

# refused STATUS TEXT COMMAND...
refused() {
  local output status=0
  output=$("${@:3}" 2>&1) || status=$?
  same "$1" "$status"
  [[ $output == *"$2"* ]] || fail "${*:3} gave '$output', without '$2'"
}

# on PLACEMENT COMMAND...
on() { "$(dirname "${BASH_SOURCE[0]}")/../support/launch" --limit 60 --placement "$1" -- "${@:2}"; }
