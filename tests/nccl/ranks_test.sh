#!/bin/bash
# Jobs of several processes: all-reduces under faults, and peers that stop.
# Usage: ranks_test.sh NCCL_RANK PLUGIN

# shellcheck source=tests/api/sandbox.sh
source "$(dirname "$0")/../api/sandbox.sh"
program=$1
unset "${!NCCL_@}"
export MRC_DEVICE=mrc0 NCCL_SOCKET_IFNAME=lo
pids=()

# start VERSION RANK RANKS JOB COUNT. The rank does not outlive this script.
start() {
  (($2 != 0)) || rm -f "$scratch"/handle* "$scratch"/*.log
  setpriv --pdeathsig KILL "$program" "$1" "$scratch" "${@:2}" \
    >"$scratch/$2.log" 2>&1 &
  pids[$2]=$!
}

# ends_with RANK STATUS
ends_with() {
  local status=0
  wait "${pids[$1]}" 2>/dev/null || status=$?
  ((status == $2)) || fail "rank $1 ended with $status: $(cat "$scratch"/*.log)"
}

# logs RANK PATTERN: waits until it does.
logs() {
  local deadline=$((SECONDS + 60))
  until grep -qsE "$2" "$scratch/$1.log"; do
    ((SECONDS < deadline)) || fail "no '$2' in: $(<"$scratch/$1.log")"
    sleep 0.01
  done
}

# all_reduce VERSION RANKS
all_reduce() {
  local rank
  for ((rank = 0; rank < $2; rank++)); do start "$1" $rank "$2" allreduce 8; done
  for ((rank = 0; rank < $2; rank++)); do ends_with $rank 0; done
  logs 0 "\[${pids[1]}\] at .* sent [0-9]{8} bytes"
}

expect_output '^ncclNetPlugin_v11 ncclNetPlugin_v12 ncclNetPlugin_v8$' \
  bash -c "nm -Dj --defined-only '$2' | grep -v asan | xargs"

faults=all:loss=1%,all:dup=1%,all:corrupt=0.2%,plane3:blackhole,plane5:delay=200us
faults+=,plane1:mtu=1500,plane6:flap=5ms,plane7:trim=5%
MRC_FAULTS=$faults all_reduce 8 3
printf '[[device]]\nengines = 2\n' >"$scratch/engines.toml"
MRC_FAULTS=$faults MRC_CONFIG=$scratch/engines.toml NCCL_MRC_QPS=3 all_reduce 11 4
MRC_FAULTS=$faults MRC_STRICT=1 all_reduce 12 2
MRC_FAULTS=all:loss=1% MRC_DEVICE=lo,lo MRC_ENGINES=2 all_reduce 12 3

# The peer dies while nothing is in flight, and both kinds of wait notice.
for job in wait-to-send wait-to-receive; do
  for rank in 0 1; do NCCL_MRC_TIMEOUT_MS=1000 start 11 $rank 2 $job 0; done
  logs 0 connected
  logs 1 connected
  kill -KILL "${pids[1]}"
  ends_with 1 137
  ends_with 0 6
  logs 0 "WARN .* with .*\[${pids[1]}\] at .* failed"
done

# A stopped peer is a stall, and no more. The log names the faulty plane.
for rank in 0 1; do
  MRC_FAULTS=plane2:down NCCL_MRC_TIMEOUT_MS=60000 start 8 $rank 2 allreduce 12
done
logs 1 connected
kill -STOP "${pids[1]}"
logs 0 "WARN .*\[${pids[1]}\] .* has stalled; at fault: plane2 \(no carrier\)"
kill -CONT "${pids[1]}"
ends_with 0 0
ends_with 1 0
logs 0 'moves again'
