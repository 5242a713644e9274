#!/usr/bin/env bash
# Compiles C programs against the released vmp.h, and runs them on the new libvm_profiler.so.
source tests/compat/common.sh
unpack
expect_released_files_unchanged

# A newer compiler may know more warnings, and those must not fail a user's run of the tests.
flags=(-std=c99 -Wall -Wextra ${VMP_WERROR:+-Werror} -O2 -fomit-frame-pointer -iquote "$runfiles")
sources=("$compat"/c/{code_map,first_walk,profiler,stacks}.c "$compat/released/embedder.c")
programs=()
for source in "${sources[@]}"; do
  programs+=("$(basename "$source" .c)")
  gcc "${flags[@]}" -I"$compat/released" "$source" -o "${programs[-1]}" \
    -L"$prefix/lib" -lvm_profiler -Wl,-rpath,"$prefix/lib"
done
gcc "${flags[@]}" -shared -fPIC "$compat/c/plugin.c" -o plugin.so
nm --undefined-only --just-symbols "${programs[@]}" | expect_all c_symbols.txt "the programs' calls"

# A library that loaded unwind tables in the background could win the race once, so each runs again.
for first_call in vmp_start vmp_refresh_native_code vmp_code_map_new; do
  for _ in 1 2 3; do
    ./first_walk "$first_call" || fail "the first walk after $first_call failed"
  done
done
./stacks
./code_map
./profiler
./embedder >embedder.folded
expect_in embedder.folded '^_start;.*;main;.*run \[interpreted\];spin \[optimized\];step \[inlined\] [0-9]+$'

# Users also recompile such programs against the new header.
gcc "${flags[@]}" -I"$prefix/include" -fsyntax-only "${sources[@]}"
