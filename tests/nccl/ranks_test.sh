#!/bin/bash
# Jobs of several processes: all-reduces under faults, and peers that stop.
# Usage: ranks_test.sh NCCL_RANK PLUGIN

# shellcheck source=tests/nccl/ranks.sh
source "$(dirname "$0")/ranks.sh"

expect_output '^ncclNetPlugin_v11 ncclNetPlugin_v12 ncclNetPlugin_v8$' \
  bash -c "nm -Dj --defined-only '$2' | grep -v asan | xargs"
! nm -Du "$2" | grep -E ' (set|unset|put)env' || fail 'it changes the environment'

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
