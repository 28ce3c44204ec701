# shellcheck shell=bash disable=SC2154  # The other files set the variables.
# The two links in shared memory, beside their bare loops; with loss; their stalls.

measure_memory() {
  local name i
  write_memory_devices
  for name in $(wanted local dpdk); do
    for ((i = 0; i < rounds; i++)); do
      steadily run_bare_loop "$name"
      record link="$name" kind=bare
      steadily run_mrc_perf "$name" -s 1M -D "$seconds"
      record link="$name" kind=clean
      steadily run_mrc_perf "$name" -s 1M -D "$seconds" --fault all:loss=1%
      record link="$name" kind=lossy
    done
    # The fault is late, as memif ports take a while to connect.
    measure_fault_stalls "$name" 1
  done
}
