#!/bin/bash
# Usage: soak.sh PROGRAM local|udp [FLAG...]
#
# Runs the soak, on a fabric of its own or on loopback.
#   --seconds N      How long to churn for. The default is 1200.
#   --patience N     Seconds without progress that count as a hang: 60.
#   --allow-kib N    How much a survivor's memory may grow: 1024.
#   --seed N         Repeats the faults and the kills, but not the timing.
#   --sabotage WHAT  Makes a check fail: byte, length, read, atomic, request,
#                    call, memory, descriptor or mapping.

# shellcheck source=tests/api/sandbox.sh
source "$(dirname "$0")/../api/sandbox.sh"
# QPs are meant to fail here.
export MRC_CONFIG=$scratch/devices.toml MRC_LOG=off

printf '[[device]]\nengines = 2\n' >"$MRC_CONFIG"
case ${2-} in
  local) ;;
  udp)
    # Ports apart from those of other tests, and of other soaks.
    printf '%s\n' "link = 'udp'" "udp_port = $((10000 + $$ % 39 * 254))" \
      '[device.udp]' "interfaces = ['lo', 'lo', 'lo', 'lo']" >>"$MRC_CONFIG"
    ;;
  *)
    sed -n '2,/^$/s/^# \?//p' "$0"
    exit 2
    ;;
esac
"$1" "${@:3}"
