# shellcheck shell=bash disable=SC2154  # The other files set the variables.
# Unmodified verbs programs under mrc_run: perftest beside mrc_perf, and Gloo
# over MRC beside Gloo over TCP.

gloo=$folder/examples/gloo_collectives

# run_ib_latency PROGRAM: the median.
run_ib_latency() {
  run_perftest local '' "$1" -n 20000
  awk '$1 == 2 && $2 == 20000 { print $5 }' "$scratch/client.log" |
    jq -e '{us: .}' >"$scratch/result.json"
}

# run_gloo local|packet|udp|tcp [FAULTS]
run_gloo() {
  need "$mrc_run" "$gloo"
  # shellcheck disable=SC2034  # For start.
  link=$1
  local store server=("$mrc_run" --fault "${2-}" "$gloo") client
  client=("${server[@]}")
  if [[ $1 == tcp ]]; then
    server=("$gloo" --tcp "10.1.0.${host[server]}")
    client=("$gloo" --tcp "10.1.0.${host[client]}")
  fi
  store=$(mktemp -d "$scratch/store-XXXXXX")
  local flags=(--only ring --bytes $((4 << 20)) --seconds "$seconds")
  start server "${server[@]}" "${flags[@]}" 0 2 "$store"
  run_client "${client[@]}" "${flags[@]}" 1 2 "$store"
  grep -oP 'is right .* at \K[0-9.]+' "$scratch/client.log" |
    jq -e '{gbps: .}' >"$scratch/result.json"
}

compare_on_local() {
  local i kind program
  local -A faults=([clean]='' [lossy]='plane3:blackhole,all:loss=0.5%')
  write_memory_devices
  for ((i = 0; i < rounds; i++)); do
    for kind in clean lossy; do
      steadily run_mrc_perf local -s 64K -D $((seconds + 1)) \
        ${faults[$kind]:+--fault "${faults[$kind]}"}
      record program=mrc_perf link=local kind="$kind"
      steadily run_perftest_bw local "${faults[$kind]}" ib_write_bw 65536
      record program=ib_write_bw link=local kind="$kind"
      steadily run_gloo local "${faults[$kind]}"
      record program=gloo link=local kind="$kind"
    done
    for program in ib_write_lat ib_send_lat; do
      steadily run_ib_latency "$program"
      record program="$program" link=local kind=clean
    done
  done
}

compare_gloo_on_veths() {
  local i name
  use_veths
  for ((i = 0; i < rounds; i++)); do
    for name in $(wanted packet udp tcp); do
      steadily run_gloo "$name"
      record program=gloo link="$name" kind=clean
      drop 'numgen random mod 100 == 0' "${planes[@]}"
      steadily run_gloo "$name"
      hit_transfer || fail "nftables dropped nothing of Gloo on $name."
      drop
      record program=gloo link="$name" kind=lossy
    done
  done
  leave_veths
}

measure_verbs() {
  if wants local; then compare_on_local; fi
  if can_use_veths; then compare_gloo_on_veths; fi
}
