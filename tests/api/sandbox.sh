# shellcheck shell=bash
# What the test scripts of this folder share. Each gets its own fabric.

set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset "${!MRC_@}"
export MRC_RUNTIME_DIR=$scratch/run MRC_LOG=error

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

skip() {
  echo "SKIPPED: $*"
  exit 77
}

# expect_output PATTERN COMMAND...
expect_output() {
  local pattern=$1 output
  shift
  output=$("$@") || fail "$* ended with status $?"
  grep -Eq -- "$pattern" <<<"$output" || fail "$* did not print '$pattern': $output"
}

# expect_failure PATTERN COMMAND...
expect_failure() {
  local pattern=$1 output
  shift
  if output=$("$@" 2>&1); then fail "$* succeeded"; fi
  grep -Eq -- "$pattern" <<<"$output" || fail "$* did not say '$pattern': $output"
}

# The sanitizer's runtime, if LIBRARY was built with it: it must load first.
sanitizer_of() {
  ldd "$1" | awk '/libasan|libtsan/ { print $3 }'
}
