#!/bin/bash
# The benchmark keeps only runs at the wanted distance between its CPUs, and
# says when it has mixed distances. A script stands in for the measurement.
# shellcheck disable=SC2034,SC2317  # distance.sh uses the variables and functions.
set -euo pipefail
program=$(realpath "$1")
cd "$(dirname "$0")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

folder=$scratch part=memory cpus=(0 1)
source tools/bench/distance.sh
need() { :; }
show_progress() { :; }
fail() { echo "$*" && exit 1; }

core_distance=next_distance
next_distance() { head -n 1 "$scratch/coming" && sed -i 1d "$scratch/coming"; }
run() { runs=$((runs + 1)); }

# expect WANTED "MEASURED..." RUNS CAPTION
expect() {
  distance=$1 runs=0
  tr ' ' '\n' <<<"$2" >"$scratch/coming"
  : >"$scratch/distances"
  steadily run
  local found
  found="$runs $(add_distances <<<'{"caption": []}' | jq -r '.caption[0]')"
  [[ $found == "$3 The CPUs were $4" ]] || fail "With $1 and $2: $found"
}

expect '' '60 70' 1 '60 to 70 ns apart.'
warning='THESE RUNS DO NOT COMPARE: choose one of these as --distance.'
expect '' '60 300' 1 "60 to 300 ns apart. $warning"
expect 120 '65 235' 1 "65 to 235 ns apart. $warning"
add_distances <<<'{}' |
  jq -e '.distance_ns == {memory: {least: 65, most: 235, alike: false}}'
expect 70 '300 300 60 80' 1 '60 to 80 ns apart.'
expect 300 '280 70 310 290' 2 '290 to 310 ns apart.'

distance_patience=1 distance=70
next_distance() { echo 300; }
output=$(steadily run 2>&1) && fail "It accepted the wrong distance."
[[ $output == *'waiting up to 1 s'*'now 300 ns apart'* ]] || fail "$output"

next_distance() { return 1; }
output=$(steadily run 2>&1) && fail "It ignored a failed measurement."
[[ $output == 'could not measure'* ]] || fail "$output"

status=0
"$program" 1 1 2>/dev/null || status=$?
((status == 2))
if taskset -c 0 true && taskset -c 1 true; then (($("$program" 0 1) > 0)); fi
