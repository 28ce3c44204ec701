#!/bin/bash
# Gloo's all-reduce between two hosts of the lab, while a link goes down.
# Usage: gloo_lab_test.sh MRC_RUN GLOO_COLLECTIVES MRC_LAB

# shellcheck source=tests/api/sandbox.sh
source "$(dirname "$0")/../api/sandbox.sh"
run=$(realpath "$1") gloo=$(realpath "$2") lab=$(realpath "$3")
export ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0
cd "$scratch"

trap '"$lab" down &>/dev/null || true; rm -rf "$scratch"' EXIT
trap 'exit 1' INT TERM HUP
if ! output=$("$lab" up 2>&1); then
  [[ $output == *'lacks privilege'* ]] && skip "$output"
  fail "$output"
fi

mkdir store
for rank in 0 1; do
  "$lab" exec "host$rank" "$run" --json "$gloo" --only ring --until "$scratch/stop" \
    "$rank" 2 "$scratch/store" &>"rank$rank" &
  pids[rank]=$!
done

# bytes LINK: what it has carried towards its host.
bytes() {
  "$lab" status --json |
    jq --arg name "$1" '.links[] | select(.name == $name) | .bytes_down'
}

# await_data LINK: more than probes could add up to.
await_data() {
  local goal=$(($(bytes "$1") + (2 << 20))) deadline=$((SECONDS + 90))
  until (($(bytes "$1") > goal)); do
    kill -0 "${pids[@]}" || fail "a rank has ended: $(cat rank?)"
    ((SECONDS < deadline)) || fail "$1 carries no data"
    sleep 0.05
  done
}

await_data plane3/host1
# The hosts see the first lose its carrier. The second they can only infer.
"$lab" fault plane3/host1:down,plane5/t0.0-t1.7:down >/dev/null
await_data plane0/host1
expect_output '^2$' jq '[.links[] | select(.state != "up")] | length' \
  <("$lab" status --json)
"$lab" heal >/dev/null
await_data plane3/host1
touch stop

for rank in 0 1; do
  wait "${pids[rank]}" || fail "rank $rank: $(cat rank?)"
  expect_output "^rank $rank: ring .* is right" cat "rank$rank"
done
grep -h '^{' rank? | jq -se 'map(.counters.retransmits) | add > 0' >/dev/null ||
  fail "the faults cost no packet: $(cat rank?)"
