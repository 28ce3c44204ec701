# shellcheck shell=bash disable=SC2154  # install-check.sh sets the variables.
# The part aarch64 of install-check.sh.

# What qemu-user 7.2 cannot run.
beyond_qemu=(
  # It ignores MADV_DONTFORK and MADV_POPULATE_READ, and reports success.
  LocalLink.AKilledHostIsGoneThoughItsForkedChildLives
  RegionTest.RefusesARangePastTheEndOfItsFile
  # It aborts when the child of a threaded process starts a thread.
  ForkTest.AChildForkedDuringTrafficOpensTheDeviceAsANewHost
  VerbsSetupTest.AKilledPeerFailsItsQpAndNoOther
  # It is too slow to move 2 GiB in the time allowed.
  VerbsSetupTest.TheLargestSendArrivesAndALargerOneIsRefused
)

# make_sysroot FOLDER: unpacks arm64 packages, and leaves this machine's apt and
# dpkg as they are.
make_sysroot() {
  local sysroot=$1 state=$1.apt mirror package link
  mirror=$(debian_mirror)
  mkdir -p "$state"/{lists,archives}/partial "$sysroot.new"
  echo "deb $mirror bookworm main" >"$state/sources.list"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o "Dir::State=$state" -o Dir::State::status=/dev/null -o "Dir::Cache=$state"
    -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=-
    -o Debug::NoLocking=true)
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends libc6-dev \
    "${library_packages[@]}" libgtest-dev libgmock-dev zlib1g-dev
  for package in "$state"/archives/*.deb; do
    dpkg-deb --extract "$package" "$sysroot.new"
  done
  find "$sysroot.new" -lname '/*' | while read -r link; do
    ln -sfnr "$sysroot.new$(readlink "$link")" "$link"
  done
  mv "$sysroot.new" "$sysroot"
}

check_aarch64() {
  local here=$work/aarch64
  local sysroot=$here/sysroot
  install_packages "${build_packages[@]}" jq g++-aarch64-linux-gnu qemu-user
  [[ -d $sysroot ]] || make_sysroot "$sysroot"
  cat >"$here/cross.ini" <<INI
[binaries]
c = ['aarch64-linux-gnu-gcc', '--sysroot=$sysroot']
cpp = ['aarch64-linux-gnu-g++', '--sysroot=$sysroot']
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'
exe_wrapper = ['qemu-aarch64', '-L', '$sysroot']

[properties]
sys_root = '$sysroot'
pkg_config_libdir = ['$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig', '$sysroot/usr/share/pkgconfig']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
INI
  # The machine's own libraries must not be found.
  unset LIBRARY_PATH CPATH PKG_CONFIG_PATH
  configure "$here/build" --cross-file "$here/cross.ini" -Dtests=enabled \
    -Dwerror=true -Ddpdk=disabled -Dlab=disabled -Dcrc_kernel=disabled "${options[@]}"
  build_tests "$here/build" "${core_tests[@]}" api_abi
  GTEST_FILTER=-$(IFS=: && echo "${beyond_qemu[*]}") \
    meson test -C "$here/build" --no-rebuild --print-errorlogs \
    --timeout-multiplier 20 "${core_tests[@]}" api_abi
  echo "ok: ${core_tests[*]} api_abi, less ${#beyond_qemu[@]} cases that qemu cannot run"
}
