#!/usr/bin/env bash
# Usage: assemble.sh TARBALL DISASSEMBLER FILE...
# Lays the files out as an installed tree, and packs that under vm_profiler-VERSION/.
set -euo pipefail

tarball=$1
disassembler=$2
shift 2
version=$(sed -n 's/^#define VMP_VERSION "\(.*\)"$/\1/p' vm_profiler/vmp.h)
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
tree=$staging/vm_profiler-$version

put() { install -D -m "$1" "$2" "$tree/$3"; }
put_filled_in() { sed "s/@VERSION@/$version/; s/@DISASSEMBLER@/$disassembler/" "$1" | put 644 /dev/stdin "$2"; }

objects=()
malloc_objects=()
for file in "$@"; do
  name=${file##*/}
  case $file in
    *.sh) ;;
    */malloc_hooks/*.o) malloc_objects+=("$file") ;;
    *.o) objects+=("$file") ;;
    *.cjs) put 644 "$file" "lib/vm_profiler/$name" ;;
    # Bazel may have wrapped the name in lib and .so.
    *adapter_*.node*) name=${name%.so} && put 755 "$file" "lib/vm_profiler/${name#*adapter_}" ;;
    *adapter_*) put 755 "$file" "lib/vm_profiler/${name#*adapter_}" ;;
    *.so | *.so.[0-9]) put 755 "$file" "lib/$name" ;;
    *.h) put 644 "$file" "include/$file" ;;
    *.pc) put_filled_in "$file" "lib/pkgconfig/$name" ;;
    *.cmake) put_filled_in "$file" "lib/cmake/vm_profiler/$name" ;;
    *.vm | tests/*.c) put 644 "$file" "share/vm_profiler/examples/$name" ;;
    README.md | docs/*) put 644 "$file" "share/doc/vm_profiler/$file" ;;
    *) put 755 "$file" "bin/$name" ;;
  esac
done
# The linker looks for this name, and so does a program that was linked against release 0.1.0.
ln -s libvm_profiler.so.0 "$tree/lib/libvm_profiler.so"
# The demanglers are in a static library. They go into ours, so that no link line has to name it.
demangler=(cp-demangle.o rust-demangle.o safe-ctype.o)
ar x --output "$staging" "$(cc -print-file-name=libiberty.a)" "${demangler[@]}"
objects+=("${demangler[@]/#/$staging/}")
# Several objects have the same name, so they are appended rather than replaced.
ar qcsD "$tree/lib/libvm_profiler.a" "${objects[@]}"
ar qcsD "$tree/lib/libvm_profiler_malloc.a" "${malloc_objects[@]}"
tar -C "$staging" --sort=name --owner=0 --group=0 -cf "$tarball" "vm_profiler-$version"
