#!/bin/bash
# Checks that a program with a newer C++ runtime than ours gets its own.
# Usage: runtime_test.sh LIBMRC_VERBS LIBMRC MRC_CTL PLUGIN...

# shellcheck source=tests/api/sandbox.sh
source "$(dirname "$0")/sandbox.sh"
code=$(realpath "$(dirname "$0")/newer_runtime.c")
verbs=$(realpath "$1")
core=$(dirname "$2")/libmrc-core.so.0
mapfile -t others < <(realpath "$2" "${@:4}")

# Each copy of Abseil hashes differently, and these share the core's objects.
hashes() { nm -C "$1" | grep -c 'HashState::kSeed'; }
for file in "${@:1:3}"; do
  ! hashes "$file" || fail "$file uses a hash table; move that code into the core"
done
hashes "$core" || fail 'the seed has another name'

# A large program has little such room left for a library that it opens.
if readelf -d "$verbs" "${others[@]}" "$core" | grep STATIC_TLS; then
  fail 'a library needs static thread-local storage'
fi

cd "$scratch"
echo 'GLIBCXX_99 { FromTheFuture; };' >future.map
"${CC:-cc}" -DRUNTIME -shared -fPIC "$code" -Wl,--version-script=future.map \
  -Wl,-soname,libstdc++.so.6 -o libstdc++.so.6
"${CC:-cc}" -DEXTENSION -shared -fPIC "$code" ./libstdc++.so.6 -Wl,-rpath,"$scratch" -o extension.so
"${CC:-cc}" -fexceptions "$code" -libverbs -ldl -pthread -o with_cleanups
"${CC:-cc}" "$code" -libverbs -ldl -pthread -o plain

run() { LD_PRELOAD=$verbs "$@"; }
run ./plain open "${others[@]}" alone ./extension.so cancel
run ./plain ./extension.so open "${others[@]}" cancel
run ./with_cleanups open cancel
# The checks do notice a runtime that came first.
system=$("${CXX:-c++}" -print-file-name=libstdc++.so.6)
expect_failure 'libstdc.* is loaded' run ./plain "$system" alone
expect_failure GLIBCXX_99 run ./plain "$system" ./extension.so
