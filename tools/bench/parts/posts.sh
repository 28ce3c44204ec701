# shellcheck shell=bash disable=SC2154  # The other files set the variables.
# Writes of 8 bytes, posted one at a time and in chains; on udp, beside UCX.

# compare_posts LINK
compare_posts() {
  local i chain
  for ((i = 0; i < rounds; i++)); do
    for chain in 1 64; do
      # The margin is for memif ports, which take a while to connect.
      steadily run_mrc_perf "$1" -s 8 -l $chain -D "$seconds.6" -f 0.3
      record link="$1" kind="mrc_$chain"
      # perftest refuses a port that has yet to connect.
      [[ $1 != dpdk ]] || continue
      steadily run_perftest_bw "$1" '' ib_write_bw 8 -l $chain -t 256
      record link="$1" kind="verbs_$chain"
    done
    [[ $1 == udp ]] || continue
    steadily run_write_lat udp
    record link=udp kind=latency
    steadily run_ucx ucp_put_bw 8 100000
    record link=udp kind=ucx
    steadily run_ucx tag_lat 8 50000
    record link=udp kind=ucx_latency
  done
}

measure_posts() {
  local name
  write_memory_devices
  for name in $(wanted local dpdk); do compare_posts "$name"; done
  can_use_veths || return 0
  use_veths
  for name in $(wanted packet udp); do compare_posts "$name"; done
  leave_veths
}
