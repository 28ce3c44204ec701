#!/bin/bash
# Each of the soak's checks fails when its fault is put in.
# Usage: sabotage_test.sh PROGRAM

# shellcheck source=tests/api/sandbox.sh
source "$(dirname "$0")/../api/sandbox.sh"
program=$1

# caught SABOTAGE PATIENCE PATTERN [SECONDS]
caught() {
  local output
  if output=$("$(dirname "$0")/soak.sh" "$program" local --seconds "${4-0}" \
    --allow-kib 8192 --sabotage "$1" --patience "$2" 2>&1); then
    fail "the soak passed in spite of --sabotage $1: $output"
  fi
  grep -Eq -- "FAILED: .*$3" <<<"$output" || fail "--sabotage $1: $output"
}

runs=()
caught byte 60 'a wrong byte' & runs+=($!)
caught length 60 'gave a length' & runs+=($!)
caught read 60 'a wrong byte in the Read' & runs+=($!)
caught atomic 60 'the atomic of round' & runs+=($!)
# It must go on for longer than its patience.
caught request 10 'a hang: QP' 40 & runs+=($!)
caught call 1 'a hang: a call' & runs+=($!)
caught descriptor 60 'grew by .*descriptors' & runs+=($!)
caught mapping 60 'grew by .*shared mappings' & runs+=($!)
if [[ -z $(sanitizer_of "$program") ]]; then
  caught memory 60 'grew by .*heap, .*resident' & runs+=($!)
fi
for run in "${runs[@]}"; do wait "$run"; done
