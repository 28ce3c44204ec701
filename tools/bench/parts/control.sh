# shellcheck shell=bash disable=SC2154  # The other files set the variables.
# What watching costs a transfer on the local link, and how soon a change holds.

# Prints the microseconds that each command takes, from its start to its end.
time_commands() {
  local verb began
  while sleep 0.05; do
    for verb in deny allow; do
      began=${EPOCHREALTIME/./}
      "$folder/tools/ctl/mrc_ctl" "$verb" plane3 >/dev/null
      echo $((${EPOCHREALTIME/./} - began))
    done
    [[ ! -e $scratch/result.json ]] || break
  done
}

# measure_changes KIND COMMAND...: the command prints times during a transfer.
measure_changes() {
  "${@:2}" >"$scratch/changes" &
  local timer=$!
  run_mrc_perf local -s 1M -D "$seconds"
  wait "$timer"
  jq -s '{us: .}' "$scratch/changes" >"$scratch/result.json"
  record kind="$1"
}

measure_control() {
  local mrc_ctl=$folder/tools/ctl/mrc_ctl role i helper
  need "$mrc_ctl"
  wants local || return 0
  for role in server client; do
    cp examples/local.toml "$scratch/local-$role.toml"
  done
  for ((i = 0; i < rounds; i++)); do
    steadily run_mrc_perf local -s 1M -D "$seconds"
    record kind=alone

    "$mrc_ctl" stat --interval 100ms >/dev/null &
    helper=$!
    steadily run_mrc_perf local -s 1M -D "$seconds"
    kill "$helper"
    wait "$helper"
    record kind=watched

    measure_changes call "$folder/tests/bench/change_time" "$scratch/result.json"
    measure_changes command time_commands
  done
}
