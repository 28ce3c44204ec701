#!/bin/bash
# Ranks of one host on dpdk devices: the two ends of a memif pair.
# Usage: dpdk_test.sh NCCL_RANK

# shellcheck source=tests/nccl/ranks.sh
source "$(dirname "$0")/ranks.sh"

# device NAME HOST ROLE
device() {
  cat <<TOML
[[device]]
name = "$1"
link = "dpdk"
engines = 2
address = "fd00::$2"
dpdk.eal_args = ["--no-huge"]
dpdk.ports = ["net_memif_$1,role=$3,socket=${scratch##*/},bsize=4352"]
TOML
}
export MRC_CONFIG=$scratch/devices.toml
{ device a 1 server && device b 2 client; } >"$MRC_CONFIG"
unset MRC_DEVICE LOCAL_RANK OMPI_COMM_WORLD_LOCAL_RANK SLURM_LOCALID

devices_of() { grep -oP 'using \K\w+(?= on the dpdk)' "$scratch/$1.log" | xargs; }

# Started together, they take one each. With one QP, they receive on one engine.
NCCL_MRC_QPS=1 all_reduce 12 2
taken="$(devices_of 0) $(devices_of 1)"
[[ $taken == 'a b' || $taken == 'b a' ]] || fail "the ranks took: $taken"

# A launcher's number chooses, whoever starts first.
LOCAL_RANK=1 start 8 0 2 wait-to-send 0
logs 0 'using b '
LOCAL_RANK=0 start 8 1 2 wait-to-send 0
logs 1 connected

# A rank too many is refused, also if the owners are not NCCL's ranks.
for _ in claimed unclaimed; do
  start 11 2 3 allreduce 1
  ends_with 2 5
  logs 2 'WARN .*other processes own the dpdk devices a, b; configure one'
  rm -f "$MRC_RUNTIME_DIR"/nccl-*
done
kill_ranks() {
  local rank
  for rank; do
    kill -KILL "${pids[rank]}"
    ends_with "$rank" 137
  done
}
kill_ranks 0 1

# One process may ask for several, and those of the dead are free.
NCCL_MRC_DPDK_DEVICES=2 start 11 0 2 allreduce 1
logs 0 'using a '
logs 0 'using b '
kill_ranks 0
