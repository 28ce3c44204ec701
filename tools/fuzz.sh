#!/bin/bash
# Usage: tools/fuzz.sh [--seconds N] [TARGET...]
#
# Builds the fuzz targets in build-fuzz/ with libFuzzer, ASan and UBSan, and runs
# each in turn until it fails or its time is up.
#   --seconds N  The time for each target: 600 by default.
#   TARGET       frames, engine, settings, channel or capture. All by default.
#
# A run goes on from the inputs that earlier ones left in build-fuzz/runs/.
# Example: tools/fuzz.sh --seconds 60 frames

set -euo pipefail
# shellcheck source=tools/prepare.sh
source "$(dirname "$0")/prepare.sh"

all=(frames engine settings channel capture)
seconds=600
targets=()
while (($#)); do
  case $1 in
    --seconds)
      [[ ${2-} =~ ^[1-9][0-9]{0,6}$ ]] || wrong_call "$1 ${2-}"
      seconds=$2
      shift
      ;;
    -h | --help) show_help && exit ;;
    *)
      [[ $1 != *' '* && " ${all[*]} " == *" $1 "* ]] || wrong_call "$1"
      targets+=("$1")
      ;;
  esac
  shift
done
((${#targets[@]})) || targets=("${all[@]}")

install_packages "${build_packages[@]}" "${fuzz_packages[@]}"
export UBSAN_OPTIONS=print_stacktrace=1
TIMEFORMAT='cpu_seconds %0U %0S'

failed=()
for target in "${targets[@]}"; do
  folder=build-fuzz/parsers
  flags='-g1 -fsanitize=fuzzer-no-link -fno-sanitize-recover=undefined'
  if [[ $target == engine ]]; then
    # Its bytes are choices, so the values that it compares give no hints. Nor
    # does the coverage of the simulator and the standard library.
    folder=build-fuzz/engine
    flags+=' -fno-sanitize-coverage=trace-cmp,indirect-calls,pc-table,stack-depth'
    flags+=" -fsanitize-coverage-ignorelist=$PWD/tests/fuzz/not_covered.txt"
  fi
  CC=clang CXX=clang++ configure $folder -Dtests=enabled -Ddpdk=disabled \
    -Dlab=disabled -Dcrc_kernel=disabled -Db_sanitize=address,undefined \
    -Db_lundef=false -Db_ndebug=false -Doptimization=2 -Ddebug=false \
    "-Dcpp_args=$flags"
  fuzzer=tests/fuzz/${target}_fuzzer
  build $folder "$fuzzer"
  run=build-fuzz/runs/$target
  mkdir -p "$run/corpus"
  echo "Fuzzing $target for $seconds s; its log is $run/log"
  # The entropic schedule would take most of the time. To see where memory was
  # allocated, repeat the input that failed.
  if { time FUZZ_SEEDS=$run/corpus ASAN_OPTIONS=malloc_context_size=0:quarantine_size_mb=16 \
    $folder/"$fuzzer" -max_total_time="$seconds" -entropic=0 \
    -max_len=4096 -timeout=60 -print_final_stats=1 -artifact_prefix="$run/" \
    "$run/corpus"; } &>"$run/log"; then
    awk '$2 == "DONE" { features = $0; sub(/.*ft: /, "", features) }
      /number_of_executed_units/ { runs = $2 }
      /^cpu_seconds/ { print "Passed:", runs, "inputs,", features + 0, "features,", $2 + $3, "s of CPU" }
    ' "$run/log"
  else
    grep -v '^#[0-9]' "$run/log" | tail -n 60
    echo "To repeat it: $folder/$fuzzer FILE"
    failed+=("$target")
  fi
done
((${#failed[@]} == 0)) || fail "these failed: ${failed[*]}"
