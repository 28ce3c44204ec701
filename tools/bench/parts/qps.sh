# shellcheck shell=bash disable=SC2154  # The other files set the variables.
# What QPs cost by their number, busy and idle, and what an idle process costs.

# run_many_qps LINK BUSY IDLE
run_many_qps() {
  local program=$folder/tests/bench/many_qps
  local arguments=("$scratch/cards" "$2" "$3" $((64 << 10)) "$seconds")
  need "$program"
  # shellcheck disable=SC2034  # For start.
  link=$1
  rm -f "$scratch/cards"
  start server "$program" receive "${arguments[@]}"
  run_client "$program" send "${arguments[@]}"
  grep '^{' "$scratch/client.log" >"$scratch/result.json"
}

measure_qps() {
  local name i
  write_memory_devices
  for name in $(wanted local dpdk); do
    for ((i = 0; i < rounds; i++)); do
      steadily run_many_qps "$name" 1 0
      record link="$name" kind=one
      steadily run_many_qps "$name" 1024 0
      record link="$name" kind=busy
      steadily run_many_qps "$name" 1 16384
      record link="$name" kind=idle
    done
  done
}
