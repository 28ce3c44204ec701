# shellcheck shell=bash
# Starts and watches the ranks of a job. The script's first argument is nccl_rank.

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
