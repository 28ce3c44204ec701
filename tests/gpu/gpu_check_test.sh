#!/bin/bash
# Usage: gpu_check_test.sh BUILD
# The bundle of tools/gpu-check.sh, unpacked elsewhere and run on the double.

# shellcheck source=tests/api/sandbox.sh
source "$(dirname "$0")/../api/sandbox.sh"

"$(dirname "$0")/../../tools/gpu-check.sh" bundle "$1"
tar -C "$scratch" -xf "$1/gpu-check.tar.gz"
check=$scratch/gpu-check/gpu-check.sh
"$check" run --double

# It must notice a step that does not work.
ln -sf /bin/false "$scratch/gpu-check/bin/mrc_perf"
ln -sf /bin/true "$scratch/gpu-check/bin/cuda_api_test"
ln -sf /bin/false "$scratch/gpu-check/bin/cuda_engine_test"
output=$("$check" run --double) && fail "a broken bundle passed"
grep -q '^14 of the checks failed' <<<"$output" || fail "$output"
