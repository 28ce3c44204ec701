#!/bin/bash
# Uses an installed libmrc. Run from a folder with examples/ and sandbox.sh.
# Usage: use.sh PREFIX dpdk|no-dpdk [FOLDER_OF_THE_CUDA_DOUBLE]

# shellcheck source=tests/api/sandbox.sh
source sandbox.sh
prefix=$1 dpdk=$2 double=${3-}
((EUID != 0)) || fail 'this is for an ordinary user'
export PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$prefix/lib/pkgconfig
transfer=(mrc_perf write_bw --verify --json -s 1M -n 20)
verified='"verified_bytes": *20971520\b'

for program in "$prefix"/bin/mrc_{perf,run,ctl,sim,conform,lab}; do
  [[ $program == *_lab && ! -e $program ]] || expect_output ' [0-9]+\.[0-9]+' "$program" --version
done
expect_output "$verified" "${transfer[@]}" --self --fault plane3:blackhole,all:loss=1%
read -ra flags < <(pkg-config --cflags --libs mrc)
cc examples/write_with_immediate.c "${flags[@]}" -o "$scratch/write"
expect_output intact "$scratch/write"
expect_output mrc0 mrc_run ibv_devices
expect_output mrc0 mrc_ctl doctor
expect_output pair mrc_sim pair
expect_output '1 pass' mrc_conform run --self 6.3-a

for end in server client; do
  sed "s/mrc-memif/mrc-install-$$/" "examples/memif-$end.toml" >"$scratch/$end.toml"
done
if [[ $dpdk == dpdk ]]; then
  MRC_CONFIG=$scratch/server.toml mrc_perf -p 0 >"$scratch/server" 2>&1 &
  server=$!
  trap 'kill "$server" 2>/dev/null || true; rm -rf "$scratch"' EXIT
  until port=$(grep -soP 'port \K[0-9]+' "$scratch/server"); do
    kill -0 "$server" || fail "the server ended: $(<"$scratch/server")"
    sleep 0.1
  done
  MRC_CONFIG=$scratch/client.toml expect_output "$verified" "${transfer[@]}" -p "$port" localhost
  wait "$server"
else
  MRC_CONFIG=$scratch/server.toml expect_failure 'install libdpdk-dev' mrc_perf --self
fi

if [[ -n $double ]]; then
  LD_LIBRARY_PATH=$PWD/$double expect_output "$verified" "${transfer[@]}" --self --use_cuda=0
fi
CUDA_VISIBLE_DEVICES='' expect_failure 'CUDA|libcuda' mrc_perf --self --use_cuda=0
