# shellcheck shell=bash disable=SC2154  # The other files set the variables.
# Reads and Sends beside Writes, by perftest under mrc_run.

# compare_operations LINK
compare_operations() {
  local i name
  for ((i = 0; i < rounds; i++)); do
    for name in write read send; do
      steadily run_perftest_bw "$1" '' "ib_${name}_bw" 1048576
      record link="$1" operation=$name
    done
  done
}

measure_messages() {
  write_memory_devices
  if wants local; then compare_operations local; fi
  wants udp && can_use_veths || return 0
  use_veths
  compare_operations udp
  leave_veths
}
