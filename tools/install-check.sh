#!/bin/bash
# Usage: tools/install-check.sh [PART...] [--keep FOLDER] [-DOPTION=VALUE...]
#
# Installs the last commit in each way that a user might, and uses what was
# installed. With no PART it runs all.
#   tarball     From `meson dist`: GCC, with DPDK, and the CUDA kernel if there
#               is an nvcc.
#   git         From a git URL: Clang and -Dunity=off, without DPDK or CUDA.
#   subproject  As a wrap in another Meson project.
#   aarch64     Cross-compiles the working tree, and runs the core's tests under
#               qemu-user.
#   debian      The README's commands in a fresh Debian 12. Needs root.
# Started by root, the first three run as nobody. The last two download from
# $DEBIAN_MIRROR, or else from where this machine's apt does.
#   --keep      Work in this folder and keep it, with the logs and downloads.
#   -D...       Options for Meson, in every part but debian.
# Example: tools/install-check.sh tarball git -Doptimization=0

set -euo pipefail
caller_folder=$PWD
# shellcheck source=tools/prepare.sh
source "$(dirname "$0")/prepare.sh"

all_parts=(tarball git subproject aarch64 debian)
parts=()
options=()
work=
while (($#)); do
  case $1 in
    -h | --help) show_help && exit ;;
    -D*) options+=("$1") ;;
    --keep)
      [[ -n ${2-} ]] || wrong_call "$1"
      work=$(cd "$caller_folder" && realpath -m -- "$2")
      shift
      ;;
    *)
      [[ $1 != *' '* && " ${all_parts[*]} " == *" $1 "* ]] || wrong_call "$1"
      parts+=("$1")
      ;;
  esac
  shift
done
((${#parts[@]})) || parts=("${all_parts[@]}")

if [[ -z $work ]]; then
  work=$(mktemp -d)
  chmod 755 "$work"
  trap 'rm -rf --one-file-system "$work"' EXIT
fi
mkdir -p "$work"

# debian_mirror: the URL of an archive of Debian 12.
debian_mirror() {
  local mirror=${DEBIAN_MIRROR-}
  # shellcheck disable=SC2016  # apt expands it.
  [[ -n $mirror ]] || mirror=$(apt-get indextargets --format '$(REPO_URI)' \
    'Label: Debian' 'Component: main' | sed -n 1p)
  [[ -n $mirror ]] || fail "apt knows no Debian archive; set DEBIAN_MIRROR"
  echo "$mirror"
}

source tools/install/sources.sh
source tools/install/aarch64.sh
source tools/install/debian.sh

failed=()
for part in "${parts[@]}"; do
  log=$work/$part.log
  printf '%-12s' "$part"
  # As a condition, the subshell would not stop at its first failure.
  set +e
  (set -e && "check_$part") </dev/null >"$log" 2>&1
  status=$?
  set -e
  if ((status == 0)); then
    tail -n 1 "$log"
  else
    echo FAILED
    tail -n 40 "$log" | sed 's/^/    /'
    failed+=("$part")
  fi
done
((${#failed[@]} == 0)) || fail "failed: ${failed[*]}"
