# shellcheck shell=bash disable=SC2154  # The other files set the variables.
# Open MPI over MRC on the veths, beside the same over UCX's TCP, which is
# faster than its own.

# The agent takes the place of ssh.
write_mpi_agent() {
  cat >"$scratch/agent" <<EOF
#!/bin/bash
while [[ \$1 == -* ]]; do shift; done
exec nsenter --target ${holder[client]} --net --mount taskset -c ${cpu[client]} \\
  unshare --uts bash -c "hostname client; \${*:2}"
EOF
  chmod +x "$scratch/agent"
}

# run_mpi udp|ucx_cubic|ucx_bbr. On udp, both ends have the same device file.
run_mpi() {
  local wrapper=()
  case $1 in
    udp) wrapper=(env MRC_CONFIG="$scratch/udp-server.toml" "$mrc_run") ;;
    ucx_*)
      set_congestion "${1#ucx_}"
      wrapper=(env OMPI_MCA_pml=ucx OMPI_MCA_opal_common_ucx_{tls,devices}"=any"
        'UCX_TLS=tcp,self' UCX_NET_DEVICES=p0 UCX_TCP_{TX,RX}_SEG_SIZE=256K)
      ;;
  esac
  start server mpirun.openmpi --allow-run-as-root --bind-to none \
    --mca plm_rsh_agent "$scratch/agent" --mca oob_tcp_if_include control \
    --host 10.2.0.1,10.2.0.2 "${wrapper[@]}" "$scratch/mpi_bench" time "$(jq -n "$seconds / 5")"
  wait "${pid[server]}" || run_failed "MPI failed on $1"
  grep '^{"bytes' "$scratch/server.log" | jq -s '{sizes: .}' >"$scratch/result.json"
}

measure_mpi() {
  wants udp && can_use_veths || return 0
  need mpicc.openmpi mpirun.openmpi "$mrc_run"
  mpicc.openmpi -O2 tests/bench/mpi_bench.c -o "$scratch/mpi_bench"
  use_veths
  write_mpi_agent
  local i name
  for ((i = 0; i < rounds; i++)); do
    for name in udp ucx_cubic ucx_bbr; do
      steadily run_mpi $name
      record link=$name kind=clean
      drop 'numgen random mod 100 == 0' "${planes[@]}"
      steadily run_mpi $name
      hit_transfer || fail "nftables dropped nothing of MPI on $name."
      drop
      record link=$name kind=lossy
    done
  done
  leave_veths
}
