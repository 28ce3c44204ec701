#!/bin/bash
# Every part of the benchmark on veths runs, and every figure in it is positive.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
if ! unshare --net --mount true ||
  ! type ethtool nft iperf3 mptcpize ucx_perftest ib_write_bw >/dev/null; then
  echo "Skipped: it needs root, and bench_packages of tools/prepare.sh."
  exit 77
fi

report=$("$(dirname "$0")/../../tools/bench.sh" engines rate loss stall verbs \
  --build "$1" --rounds 1 --stall-runs 1 --json)
echo "$report"
jq -e '[.engines, .rate, .loss, .stall, .verbs | [.. | .runs? | values | .[][]]]
  | all(length > 0 and all(. > 0))' <<<"$report"
jq -e '.stall.mptcp | .least_subflows == 8 and (.planes | length) == 8' \
  <<<"$report"
