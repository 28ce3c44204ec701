# shellcheck shell=bash disable=SC2154  # The other files set the variables.
# Writes of 8 bytes on the links in shared memory: their rate and their latency.

# run_bare_ping LINK
run_bare_ping() {
  need "$bare_loop"
  # shellcheck disable=SC2034  # For start.
  link=$1
  start server "$bare_loop" pong --peer "${host[client]}" --seconds "$seconds" --size 8
  run_client "$bare_loop" ping --peer "${host[server]}" --seconds "$seconds" --size 8
  cp "$scratch/client.log" "$scratch/result.json"
}

measure_small() {
  local name i
  write_memory_devices
  for name in $(wanted local dpdk); do
    for ((i = 0; i < rounds; i++)); do
      steadily run_bare_loop "$name" --size 8
      record link="$name" kind=bare_loop
      # The margin is for memif ports, which take a while to connect.
      steadily run_mrc_perf "$name" -s 8 -D "$seconds.6" -f 0.3
      record link="$name" kind=mrc_perf
      steadily run_bare_ping "$name"
      record link="$name" kind=bare_loop
      steadily run_write_lat "$name"
      record link="$name" kind=mrc_perf
    done
  done
}
