# shellcheck shell=bash disable=SC2154  # The other files set the variables.
# Rates from 8 bytes to 64 MiB through each interface, once each, to show dips.

# Some do not fill their last packet.
sweep_sizes=(8 500 4096 5000 65536 100000 1048576 67108864)

# sweep LINK
sweep() {
  local size name count
  for size in "${sweep_sizes[@]}"; do
    count=$((size > 8192 ? 4 + (500 << 20) / size : 100000))
    steadily run_mrc_perf "$1" -s "$size" -n $count -t 64
    record link="$1" program=mrc.h bytes="$size"
    steadily run_mrc_perf "$1" -s "$size" -n $count -t 64 -b
    record link="$1" program='both ways' bytes="$size"
    for name in write send read; do
      steadily run_perftest "$1" '' "ib_${name}_bw" -s "$size" -n $count -N \
        --report_gbits --output bandwidth
      tail -n 1 "$scratch/client.log" | jq '{gbps: .}' >"$scratch/result.json"
      record link="$1" program="verbs $name" bytes="$size"
    done
  done
}

measure_sweep() {
  write_memory_devices
  if wants local; then sweep local; fi
  wants udp && can_use_veths || return 0
  use_veths
  sweep udp
  leave_veths
}
