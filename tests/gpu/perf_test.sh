#!/bin/bash
# Usage: perf_test.sh MRC_PERF
# mrc_perf with buffers in the double's GPUs.

# shellcheck source=tests/api/sandbox.sh
source "$(dirname "$0")/../api/sandbox.sh"
perf=$1

# verifies BYTES FLAG...
verifies() {
  local bytes=$1
  shift
  expect_output "\"verified_bytes\": *$bytes\\b" "$perf" "$@" --verify --json
}

verifies 20000200 write_bw --self --use_cuda=1 -s 100001 -n 100 -q 2 \
  --fault all:loss=2%,plane3:blackhole
verifies 30000300 write_bw --self --use_cuda=0 -s 100001 -n 50 --threads 3 -b \
  --fault all:loss=2%
verifies 1600 write_bw --self --use_cuda_bus_id=0000:02:00.0 --use_cuda_dmabuf \
  -s 16 -I 64 -n 100
verifies 500000 write_lat --self --use_cuda=0 -s 5000 -n 50

# Only one end has a GPU, and the other must not wait for a byte to change.
"$perf" -p 0 --use_cuda=0 >"$scratch/server" 2>&1 &
server=$!
trap 'kill "$server" 2>/dev/null || true; rm -rf "$scratch"' EXIT
until port=$(grep -soP 'port \K[0-9]+' "$scratch/server"); do
  kill -0 "$server" || fail "the server ended"
  sleep 0.05
done
expect_output '"status": *"ok"' "$perf" write_lat -n 50 -p "$port" --json localhost
wait "$server"
trap 'rm -rf "$scratch"' EXIT

expect_failure 'takes 0 to 1' "$perf" --self --use_cuda=2
expect_failure 'no GPU at 0000:09:00.0' "$perf" --self --use_cuda_bus_id=0000:09:00.0
