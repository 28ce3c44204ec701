# shellcheck shell=bash disable=SC2154  # install-check.sh sets the variables.
# The parts tarball, git and subproject of install-check.sh.

# as_user [VARIABLE=VALUE...] COMMAND...: with none of the caller's variables.
as_user() {
  local drop=()
  ((EUID != 0)) || drop=(setpriv --reuid nobody --regid nogroup --clear-groups)
  "${drop[@]}" env -i HOME="$work/home" PATH="$PATH" LANG=C.UTF-8 "$@"
}

# Moves to an empty folder of the user's, outside the checkout. Sets $url to a
# repository with the last commit, and $prefix to where the part installs.
begin() {
  local here=$work/$part
  install_packages "${build_packages[@]}" git jq ibverbs-utils "$@"
  rm -rf "$here"
  mkdir -p "$here" "$work/home"
  git init -q --bare -b main "$here/libmrc.git"
  git push -q "$here/libmrc.git" HEAD:refs/heads/main
  cp -r examples tools/install/{parent,use.sh} tests/api/sandbox.sh "$here"
  ((EUID != 0)) || chown -R nobody: "$here" "$work/home"
  cd "$here" || exit
  url=file://$here/libmrc.git
  prefix=$here/prefix
}

# install_from SOURCE [OPTION...]: builds in build/.
install_from() {
  as_user CC="${cc-gcc}" CXX="${cxx-g++}" \
    meson setup build "$@" --prefix "$prefix" --libdir lib "${options[@]}"
  as_user ninja -j "$(nproc)" -k 0 -C build
  as_user meson install -C build --quiet
}

check_tarball() {
  begin libdpdk-dev libbpf-dev clang libgtest-dev libgmock-dev zlib1g-dev
  as_user git clone -q "$url" clone
  as_user meson setup clone/build clone -Dtests=disabled
  as_user meson dist -C clone/build --no-tests
  as_user tar -xf clone/build/meson-dist/libmrc-*.tar.xz
  rm -rf clone
  install_from libmrc-*/ -Dwerror=true -Dtests=disabled -Ddpdk=enabled -Dlab=enabled
  local kernel=without
  [[ ! -s build/lib/gpu/crc_kernel.fatbin ]] || kernel=with

  as_user meson configure build -Dtests=enabled
  as_user ninja -C build tests/gpu/double/libcuda.so.1
  mkdir double
  cp build/tests/gpu/double/libcuda.so.1 double
  rm -rf build libmrc-*/
  as_user ./use.sh "$prefix" dpdk double
  echo "ok: GCC, with DPDK, $kernel the CUDA kernel"
}

check_git() {
  local cc=clang cxx=clang++
  begin clang
  as_user git clone -q "$url" clone
  install_from clone -Dwerror=true -Dunity=off -Dtests=disabled -Ddpdk=disabled \
    -Dcrc_kernel=disabled
  rm -rf build clone
  as_user ./use.sh "$prefix" no-dpdk
  echo 'ok: Clang and -Dunity=off, without DPDK or CUDA'
}

# settings BUILD: the options of the parent, and the flags of its program.
settings() {
  as_user meson introspect "$1" --buildoptions |
    jq -r '.[] | select(.name | test(":|^build\\.") | not) | "\(.name)=\(.value)"' | sort
  jq -r '.[] | select(.output | startswith("write_with_immediate.p/")) | .command' \
    "$1/compile_commands.json" | tr ' ' '\n' | grep -E '^-[DOWfgms]'
}

check_subproject() {
  begin
  as_user cp examples/write_with_immediate.c parent
  as_user mkdir parent/subprojects
  as_user tee parent/subprojects/libmrc.wrap >/dev/null <<WRAP
[wrap-git]
url = $url
revision = main

[provide]
dependency_names = mrc
WRAP
  install_from parent --force-fallback-for mrc
  [[ $(as_user meson introspect build --tests) == '[]' ]] || fail "it added tests"
  [[ $(ls "$prefix/bin") == write_with_immediate ]] || fail "it installed programs"

  # The same parent with the libmrc that it has just installed.
  as_user CC=gcc CXX=g++ PKG_CONFIG_PATH="$prefix/lib/pkgconfig" meson setup alone parent \
    --wrap-mode nofallback --prefix "$prefix" --libdir lib "${options[@]}"
  settings alone >alone.txt
  settings build >together.txt
  diff -I '^\(wrap_mode\|force_fallback_for\|pkg_config_path\)=' alone.txt together.txt ||
    fail "it changed its parent's settings"

  local run=(MRC_RUNTIME_DIR="$PWD/run")
  as_user "${run[@]}" build/write_with_immediate | grep intact
  rm -rf build parent
  as_user "${run[@]}" "$prefix/bin/write_with_immediate" | grep intact
  echo "ok: only the libraries, and the parent's settings are as they were"
}
