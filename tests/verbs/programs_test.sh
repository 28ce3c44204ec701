#!/bin/bash
# Runs Debian's unmodified verbs programs under mrc_run.
# Usage: programs_test.sh MRC_RUN [FAULTS]

# shellcheck source=tests/api/sandbox.sh
source "$(dirname "$0")/../api/sandbox.sh"
type ib_write_bw ibv_rc_pingpong jq ss >/dev/null ||
  skip 'it needs perftest, ibverbs-utils, jq and iproute2'
faults=${2-}
run=(timeout 120 "$(realpath "$1")" --json --fault "$faults")
# These programs do not free all that they allocate.
export ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0
cd "$scratch"

# serve PROGRAM [FLAG...]: sets `server`, and `port` once it listens there.
serve() {
  local tries
  for tries in 1 2 3; do
    # Below the ports that the kernel hands out.
    port=$((20000 + RANDOM % 10000))
    # shellcheck disable=SC2016  # The inner shell expands them.
    "${run[@]}" sh -c 'echo $$ >pid && exec "$@"' - "$@" -p $port &>server.log &
    server=$!
    while kill -0 $server 2>/dev/null; do
      [[ -s pid && $(ss -Hltnp "sport = :$port") == *"pid=$(<pid),"* ]] && return
      sleep 0.02
    done
  done
  fail "$* did not start in $tries tries: $(<server.log)"
}

# pair PATTERN PROGRAM [FLAG...]: the client must print PATTERN.
pair() {
  local pattern=$1
  shift
  serve "$@"
  if ! "${run[@]}" "$@" -p $port 127.0.0.1 >client.log 2>client.err; then
    kill $server
    fail "$*: $(cat client.log client.err server.log)"
  fi
  wait $server || fail "the server of $*: $(<server.log)"
  grep -Eq -- "$pattern" client.log || fail "$* printed: $(<client.log)"
  ! grep -F 'invalid data' server.log || fail "$* carried wrong data"
  # MRC carried it, and met the faults.
  grep '^{' client.err | jq -e --arg faults "$faults" '
    .counters.packets_sent > 0 and (.planes | length) == 8 and
    ($faults == "" or .counters.fabric_fault_drops > 0)' >/dev/null ||
    fail "$* has the wrong statistics: $(<client.err)"
}

expect_output 'mrc0\s+02[0-9a-f]{14}' "${run[@]}" ibv_devices
expect_output 'GID\[ +3\]:\s+fd.*RoCE v2' "${run[@]}" ibv_devinfo -v

# alongside PATTERN PROGRAM [FLAG...]: a pair, while the others go on.
# ib_write_bw spends most of its time asleep, or measuring the CPU's clock.
alongside() {
  (cd "$(mktemp -d "$scratch/pair-XXXXXX")" && pair "$@") &
  pairs+=($!)
}
pairs=()

# A row begins with the size and the number of messages.
alongside '^ 8388608 +20 ' ib_write_bw -a -n 20
alongside '^ 65536 +[1-9]' ib_write_bw -D 2
alongside '^ 65536 +5000 ' ib_write_bw
alongside '^ 65536 +1000 ' ib_write_bw -b -n 1000
alongside '^ 65536 +2000 ' ib_write_bw -q 4 -n 500
# The pairs below spin, and would crawl among so many.
for pid in "${pairs[@]:1}"; do wait "$pid"; done
pair '^ 2 +100 ' ib_write_lat -n 100
pair '^ 65536 +1000 ' ib_send_bw
pair '^ 2 +200 ' ib_send_lat -n 200
# It reads a completion that it has not got, if its first ACK is lost.
[[ $faults ]] || pair '^ 2 +200 ' ib_send_lat -e -n 200
pair '^200 iters' ibv_rc_pingpong -c -n 200
pair '^1000 iters' ibv_rc_pingpong -c -e -g 0
pair '^50 iters' ibv_rc_pingpong -c -e -N -s 100000 -r 2 -n 50

wait "${pairs[0]}"
