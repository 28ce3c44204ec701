# shellcheck shell=bash disable=SC2154  # The other files set the variables.
# The time that each end's engine takes over a packet, with no link between them.

measure_protocol() {
  local microbench=$folder/tests/bench/microbench i kind
  local -A case=([no_payload]=no_payload/1048576 [payload]=payload/1048576)
  need "$microbench"
  for ((i = 0; i < rounds; i++)); do
    for kind in no_payload payload; do
      taskset -c "${cpu[client]}" "$microbench" --benchmark_format=json \
        --benchmark_filter="^Protocol/${case[$kind]}\$" 2>"$scratch/client.log" |
        jq -e '.benchmarks[0] | select(.sender_ns) | {sender_ns, receiver_ns}' \
          >"$scratch/result.json" || run_failed "the microbenchmark failed"
      record kind="$kind"
    done
  done
}
