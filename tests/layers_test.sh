#!/bin/bash
# Checks the layer rule of docs/architecture.md, and that this check notices each
# way of breaking it.
# Usage: layers_test.sh SOURCE_DIR

# shellcheck source=tests/api/sandbox.sh
source "$(dirname "$0")/api/sandbox.sh"

# What gives I/O, a clock, a thread or unseeded randomness.
impure='#\s*include\s*[<"](sys/|linux/|absl/(time/clock|synchronization|random)'
impure+='|(unistd|fcntl|dlfcn|poll|pthread|signal|stdio|time)\.h'
impure+='|(cstdio|ctime|csignal|[iof]+stream|filesystem|thread|future)>)'
impure+='|_clock::now|\b(clock_gettime|getenv|random_device|__rdtsc)\b'

# breaches TREE: prints them, and fails if there are any.
breaches() {
  local layers folders layer above=absl pure=true
  cd "$1" || exit
  # shellcheck disable=SC2016  # The quotes are Markdown's.
  layers=$(sed -n '/^## Layers/,/^## [^L]/s/^| `\([a-z]*\)` |.*/\1/p' docs/architecture.md)
  folders=$(find lib -mindepth 1 -maxdepth 1 -type d -printf '%f\n' | sort)
  ! {
    [[ $(sort <<<"$layers") == "$folders" ]] || echo 'the table and lib/ have different folders'
    # They abort when memory runs out; base/format.h does not.
    grep -rnE 'absl::Str(Append)?Format' lib || true
    for layer in $layers; do
      above+="|$layer"
      grep -rnP "#\s*include\s*(\"(?!($above)/)[^\"]*/|[<\"].*\.\./)" "lib/$layer" || true
      grep -rnP "#\s*include\s*<(?!($above)/)(${layers//$'\n'/|})/" "lib/$layer" || true
      if $pure; then grep -rnP "$impure" "lib/$layer" || true; fi
      [[ $layer != engine ]] || pure=false
    done
  } | grep .
}

(breaches "$1") || fail 'the layer rule is broken'

mkdir "$scratch/docs"
cp -r "$1/lib" "$scratch"
cp "$1/docs/architecture.md" "$scratch/docs"
while read -r file line; do
  echo "$line" >"$scratch/lib/$file"
  expect_failure "^lib/$file:1:" breaches "$scratch"
  rm "$scratch/lib/$file"
done <<'CASES'
wire/planted.h #include "fabric/fault.h"
link/udp/planted.cc #include <device/device.h>
engine/planted.h #include "sim/network.h"
api/planted.h #include "api/../verbs/qp.h"
engine/planted.cc #include <unistd.h>
memory/planted.cc #include "gpu/driver.h"
path/planted.cc auto now = std::chrono::steady_clock::now();
link/planted.cc auto text = absl::StrFormat("%d", 1);
CASES
mkdir "$scratch/lib/planted"
expect_failure 'different folders' breaches "$scratch"
