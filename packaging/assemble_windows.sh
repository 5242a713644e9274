#!/usr/bin/env bash
# Usage: assemble_windows.sh ZIP LIBRARIES FILE...
# Links the DLL, lays the files out as an installed tree, and packs that under vm_profiler-VERSION/.
# LIBRARIES is the directory that has Zydis.
set -euo pipefail

archive=$PWD/$1
libraries=$2
shift 2
mingw=x86_64-w64-mingw32
version=$(sed -n 's/^#define VMP_VERSION "\(.*\)"$/\1/p' vm_profiler/vmp.h)
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
tree=$staging/vm_profiler-$version

put() { install -D -m 644 "$1" "$tree/$2"; }

objects=()
for file in "$@"; do
  name=${file##*/}
  case $file in
    *.sh | *.map) ;;
    *.o) objects+=("$file") ;;
    *.exe) put "$file" "bin/$name" ;;
    *.h) put "$file" "include/$file" ;;
    *.vm) put "$file" "share/vm_profiler/examples/$name" ;;
    *) put "$file" "share/doc/vm_profiler/$file" ;;
  esac
done

# The static library needs these two, of which Windows has no copy. They, asmjit and MinGW's runtime
# are also within the programs, so their licences go along.
put "$libraries/libZydis.a" lib/libZydis.a
put "$($mingw-gcc-posix -print-file-name=libz.a)" lib/libz.a
for package in libasmjit-dev libz-mingw-w64 libzydis-dev mingw-w64-common gcc-mingw-w64-base; do
  put "/usr/share/doc/$package/copyright" "share/doc/vm_profiler/licences/$package.txt"
done

# Several objects have the same name, so they are appended rather than replaced.
$mingw-ar qcsD "$tree/lib/libvm_profiler.a" "${objects[@]}"
$mingw-g++-posix -shared -static -o "$tree/bin/vm_profiler.dll" "${objects[@]}" \
  -Wl,--export-all-symbols,--version-script=packaging/library.map \
  "-Wl,--out-implib,$tree/lib/libvm_profiler.dll.a,--output-def,$staging/all.def" \
  "-L$tree/lib" -lZydis -lz -ldbghelp

# MSVC mangles C++ in its own way, and has its own standard library. So its import library has only
# the C interface.
{ printf 'LIBRARY vm_profiler.dll\nEXPORTS\n' && grep -oE '^ +vmp_\w+' "$staging/all.def"; } >"$staging/c.def"
lld-link-19 /lib /machine:x64 "/def:$staging/c.def" "/out:$tree/lib/vm_profiler.lib"

cd "$staging"
zip -q -r -X "$archive" "vm_profiler-$version"
