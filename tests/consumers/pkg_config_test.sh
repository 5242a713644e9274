#!/usr/bin/env bash
source tests/consumers/common.sh
unpack
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
read -ra cflags <<<"-std=c99 -pedantic -Wall -Wextra -Werror -O2 $(pkg-config --cflags vm_profiler)"
read -ra shared <<<"$(pkg-config --libs vm_profiler) -Wl,-rpath,$prefix/lib"
read -ra static <<<"$(pkg-config --static --libs vm_profiler | sed 's/-lvm_profiler/-l:libvm_profiler.a/')"

sources=$runfiles/tests/consumers/c
cc "${cflags[@]}" "$sources/embedder.c" "${shared[@]}" -o shared
cc "${cflags[@]}" "$sources/embedder.c" "${static[@]}" -o static
for program in shared static; do
  "./$program" >"$program.folded"
  expect_in "$program.folded" '^_start;.*;main;.*run \[interpreted\];spin \[optimized\];step \[inlined\] [0-9]+$'
done

read -ra hooks <<<"$(pkg-config --libs vm_profiler_malloc) -Wl,-rpath,$prefix/lib"
cc "${cflags[@]}" "$sources/allocator.c" "${hooks[@]}" -o allocator
./allocator >allocator.folded
expect_in allocator.folded ';main 1002$'

cc "${cflags[@]}" "$sources/loader.c" -o loader
./loader "$prefix/lib/libvm_profiler.so" loader.folded
expect_in loader.folded ';main;Work [0-9]+$'

# The library exports every function of the C header, and nothing but the two APIs.
nm -DC --defined-only "$prefix/lib/libvm_profiler.so" | cut -c20- >exports
grep -v VMP_INLINE "$prefix/include/vm_profiler/vmp.h" | grep -oP '^\w[\w *]*\bvmp_\w+(?=\()' |
  grep -oP 'vmp_\w+$' | sort >declared
grep '^vmp_' exports | sort | diff declared -
if grep -vP '^(vmp_|vmp::(?!internal::))' exports; then exit 1; fi

# Each C++ header stands alone, without exceptions or Boost.
for header in "$prefix"/include/{codemap,vm_profiler}/*.h; do
  c++ -std=c++20 -fno-exceptions -I"$prefix/include" -fsyntax-only -MD -MF used -x c++ - <<<"#include \"$header\""
  if grep boost used; then exit 1; fi
done
