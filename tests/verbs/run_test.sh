#!/bin/bash
# mrc_run's options, statuses and errors.
# Usage: run_test.sh MRC_RUN WRITE_WITH_IMMEDIATE

# shellcheck source=tests/api/sandbox.sh
source "$(dirname "$0")/../api/sandbox.sh"
type ibv_devices jq >/dev/null || skip 'it needs ibverbs-utils and jq'
run=$(realpath "$1") example=$(realpath "$2")
export ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0
cd "$scratch"

# expect_status STATUS PATTERN ARGUMENT...: PATTERN is for standard error.
expect_status() {
  local status=0
  "$run" "${@:3}" >out 2>err || status=$?
  ((status == $1)) || fail "${*:3} ended with status $status: $(<err)"
  [[ $(<err) =~ $2 ]] || fail "${*:3} did not print '$2': $(<err)"
}

expect_output '^Example:' "$run" --help
expect_output '^mrc_run [0-9]' "$run" --version
expect_status 2 'name a program' --stats
expect_status 2 'unknown flag "--loud"' --loud true
expect_status 2 '--fault needs a value' --fault
expect_status 2 'MRC_FAULTS.*blackhol' --fault plane3:blackhol touch ran
expect_status 2 'nothing7' --device nothing7 touch ran
[[ ! -e ran ]] || fail 'a program ran after a wrong call'
expect_status 127 'cannot run no-such-program' no-such-program
expect_status 126 'cannot run' "$scratch"
echo 'int main(void) { return 0; }' >empty.c
"${CC:-cc}" -static empty.c -o static
"${CC:-cc}" -static-pie empty.c -o static-pie
expect_status 126 'linked statically' ./static
PATH=$PATH:$scratch expect_status 126 'linked statically' static-pie
if ((EUID == 0)) && [[ $(findmnt -no OPTIONS -T .) != *nosuid* ]]; then
  "${CC:-cc}" empty.c -o setuid
  chmod u+s setuid
  expect_status 0 '^$' ./setuid
  chown 65534 setuid && chmod u+s setuid
  expect_status 126 'is setuid' ./setuid
else
  echo 'SKIPPED a setuid program: making one needs root'
fi
expect_status 42 '^$' sh -c 'exit 42'
expect_output '^\[a b\]\[--stats\]\[\]$' "$run" printf '[%s]' 'a b' --stats ''
LD_PRELOAD="$(sanitizer_of "$run") libm.so.6" \
  expect_output 'libm\.so\.6:/.*/libmrc-verbs\.so$' "$run" printenv LD_PRELOAD

printf '[[device]]\nname = "%s"\nlink = "local"\n' first second >devices.toml
MRC_CONFIG=devices.toml expect_status 0 '^$' -d second ibv_devices
[[ $(<out) == *second* && $(<out) != *first* ]] || fail "-d left: $(<out)"
expect_output '^ +lo\s' "$run" --device lo ibv_devices

expect_status 0 '^$' "$example"
expect_status 0 '^$' --stats ibv_devices
expect_status 0 'MRC statistics of mrc0.*packets_sent +[1-9].*plane7' \
  --stats --pcap 'frames-%p.pcap' "$example"
(($(cat frames-[0-9]*.pcap | wc -c) > 1 << 20)) || fail 'the capture lacks data'

expect_status 0 '' --json --stats --fault plane3:down --fault plane5:down "$example"
jq -se 'map(select(.counters.bytes_sent >= 1048576))[0].planes
  | map(.tx_bytes > 0) == [true, true, true, false, true, false, true, true]' \
  err >/dev/null || fail "the statistics do not show both faults: $(<err)"
