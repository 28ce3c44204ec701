#!/bin/bash
# Usage: spin_kernel_test.sh NVCC HEADER
# The double does not read the PTX of spin_kernel.h, so have it assembled.

# shellcheck source=tests/api/sandbox.sh
source "$(dirname "$0")/../api/sandbox.sh"

sed -n '/^\.version/,/^}/p' "$2" >"$scratch/spin.ptx"
"$1" -cubin -arch=sm_80 "$scratch/spin.ptx" -o "$scratch/spin.cubin"
expect_output 'FUNC.* Spin$' readelf --wide --symbols "$scratch/spin.cubin"
