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

cmp "$sources/embedder.c" "$prefix/share/vm_profiler/examples/embedder.c"

cc "${cflags[@]}" -I"$runfiles" "$sources/reader.c" "${shared[@]}" -pthread -o reader
./reader >reader.stacks
expect_in reader.stacks '^inner:12:1;adaptor:0:3;outer:3:0;Work:'

# A program asks for the versioned name.
readelf --dynamic shared >dynamic_section
expect_in dynamic_section 'NEEDED.*\[libvm_profiler\.so\.0\]'

read -ra hooks <<<"$(pkg-config --libs vm_profiler_malloc) -Wl,-rpath,$prefix/lib"
cc "${cflags[@]}" "$sources/allocator.c" "${hooks[@]}" -o allocator
./allocator >allocator.folded
expect_in allocator.folded ';main 1002$'

cc "${cflags[@]}" "$sources/loader.c" -o loader
./loader "$prefix/lib/libvm_profiler.so" loader.folded
expect_in loader.folded ';main;Work [0-9]+$'

# After dlopen, our thread-locals come out of a reserve of about 1.7 KiB that all such libraries share.
thread_local_bytes=$(readelf -lW "$prefix/lib/libvm_profiler.so" | awk '$1 == "TLS" { print $6 }')
((thread_local_bytes < 300))
cc "${cflags[@]}" "$sources/late_after_hogs.c" -o late_after_hogs
for bytes in 1024 1600; do
  cc -shared -fPIC -ftls-model=initial-exec -xc - -o "hog_$bytes.so" \
    <<<"__thread char hog[$bytes]; char* Hog(void) { return hog; }"
done
./late_after_hogs ./hog_1024.so "$prefix/lib/libvm_profiler.so"
# The remedy that the manual gives for a reserve that is used up.
./late_after_hogs ./hog_1600.so "$prefix/lib/libvm_profiler.so" >refusal || true
expect_in refusal 'libvm_profiler.*static TLS'
GLIBC_TUNABLES=glibc.rtld.optional_static_tls=4096 ./late_after_hogs ./hog_1600.so "$prefix/lib/libvm_profiler.so"

# The library exports every function of the C header, and nothing but the two APIs.
nm -DC --defined-only "$prefix/lib/libvm_profiler.so" | cut -c20- >exports
grep -oP '^\w[\w *]*\bvmp_\w+(?=\()' "$prefix/include/vm_profiler/vmp.h" |
  grep -oP 'vmp_\w+$' | sort -u >declared
grep '^vmp_' exports | sort | diff declared -
if grep -vP '^(vmp_|vmp::(?!internal::))' exports; then exit 1; fi

# Each C++ header stands alone, without exceptions or Boost.
for header in "$prefix"/include/{codemap,vm_profiler}/*.h; do
  c++ -std=c++20 -fno-exceptions -I"$prefix/include" -fsyntax-only -MD -MF used -x c++ - <<<"#include \"$header\""
  if grep boost used; then exit 1; fi
done
