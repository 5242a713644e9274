#!/usr/bin/env bash
# Usage: package_test.sh [VM...]
# Checks that the package still has the released files and symbols. Each VM, such as luajit or
# v8-11.3, is one that the build found, and whose adapter must therefore be there.
source tests/compat/common.sh
unpack

exports() { nm --dynamic --defined-only --just-symbols --without-symbol-versions "$prefix/$1"; }
definitions() { nm --extern-only --defined-only --just-symbols "$prefix/$1"; }

find -L "$prefix" -type f -printf '%P\n' >files
expect_all files.txt "the package" <files
expect_all headers.txt "the package" <files

# Under `vmp record`, the preload library takes the place of the other two.
for list in c_symbols.txt cxx_symbols.txt; do
  for library in lib/libvm_profiler.so lib/libvmp_preload.so; do
    exports "$library" | expect_all "$list" "$library"
  done
  definitions lib/libvm_profiler.a | expect_all "$list" lib/libvm_profiler.a
done
for library in lib/libvm_profiler_malloc.so lib/libvmp_preload.so; do
  exports "$library" | expect_all malloc_symbols.txt "$library"
done
definitions lib/libvm_profiler_malloc.a | expect_all malloc_symbols.txt lib/libvm_profiler_malloc.a
exports lib/libvmp_preload.so | expect_all preload_symbols.txt lib/libvmp_preload.so

# A program that was linked against the release asks the loader for libvm_profiler.so, and the
# preload library can answer only if that is its soname.
readelf --dynamic "$prefix/lib/libvmp_preload.so" >dynamic_section
expect_in dynamic_section 'SONAME.*\[libvm_profiler\.so\]'

grep -ohP 'add_library\(\K\S+' "$prefix"/lib/cmake/vm_profiler/*.cmake |
  expect_all cmake_targets.txt "the CMake config"

entries adapters.txt | while read -r vm file symbol; do
  if [[ " $* " == *" $vm "* ]]; then
    exports "$file" >adapter_exports
    expect_in adapter_exports "^$symbol\$"
  else
    echo "The build did not find $vm, so $file was not checked."
  fi
done
