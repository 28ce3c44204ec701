#!/bin/bash
# Runs rdma-core's own tools with libmrc-verbs preloaded.
# Usage: preload_test.sh LIBMRC_VERBS

# shellcheck source=tests/api/sandbox.sh
source "$(dirname "$0")/sandbox.sh"
command -v ibv_devinfo >/dev/null || skip 'ibverbs-utils is not installed'
preloaded=(env LD_PRELOAD="$(sanitizer_of "$1") $(realpath "$1")")

expect_output 'mrc0\s+02[0-9a-f]{14}' "${preloaded[@]}" ibv_devices
for line in 'hca_id:\s+mrc0' 'phys_port_cnt:\s+8' 'port:\s+8' 'PORT_ACTIVE' \
  'active_mtu:\s+4096' 'link_layer:\s+Ethernet' 'GID\[ +3\]:\s+fd.*RoCE v2'; do
  expect_output "$line" "${preloaded[@]}" ibv_devinfo -v -d mrc0
done

# A program of a later rdma-core, whose functions must not be given our objects.
later=$(realpath "$(dirname "$0")/later_verbs.c")
echo 'IBVERBS_1.16 { ibv_query_port_speed; }; IBVERBS_PRIVATE_999 { ibv_query_gid_type; };' \
  >"$scratch/later.map"
"${CC:-cc}" -DLIBRARY -shared -fPIC "$later" -Wl,--version-script="$scratch/later.map" \
  -o "$scratch/liblater.so"
"${CC:-cc}" "$later" "$scratch/liblater.so" -libverbs -o "$scratch/later"
expect_output 'RoCE v2: 1, speed: 125$' "${preloaded[@]}" "$scratch/later"
