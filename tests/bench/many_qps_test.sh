#!/bin/sh
# many_qps streams on busy QPs among idle ones, and reports all its figures. An
# idle QP's size does not depend on the machine, so its limit is held here.
set -eu
many_qps=$1
unset MRC_CONFIG MRC_DEVICE MRC_ENGINES MRC_FAULTS MRC_HOST MRC_PCAP
MRC_RUNTIME_DIR=$(mktemp -d)
export MRC_RUNTIME_DIR
trap 'wait; rm -rf "$MRC_RUNTIME_DIR"' EXIT

# An end whose peer has failed would wait for ever.
run() { timeout 25 "$many_qps" "$1" "$MRC_RUNTIME_DIR/cards" 4 1000 65536 0.1; }
run receive &
result=$(run send)
wait $!
echo "$result"
# Under a sanitizer the heap seems empty.
echo "$result" |
  jq -e '.gbps > 0 and .sleeping_share >= 0 and
    (.idle_qp_bytes | . >= 0 and . < 8192)'
