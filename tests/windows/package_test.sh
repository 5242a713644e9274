#!/usr/bin/env bash
# Builds programs against the zip, as its users would, and runs them.
source tests/windows/common.sh
unpack
cp package/bin/vm_profiler.dll .
mingw=x86_64-w64-mingw32
library=$($mingw-g++-posix -print-file-name=include/c++)
mingw_headers=("--sysroot=/usr/$mingw" -nostdinc++ -isystem "$library" -isystem "$library/$mingw")

# The DLL needs only the system's own, and exports only the API.
$mingw-objdump -p vm_profiler.dll >table
grep 'DLL Name' table | grep -viE ' (advapi32|dbghelp|kernel32|msvcrt)\.dll' && fail "it needs other DLLs"
sed -n '/Ordinal.Name Pointer/,/^$/s/^\t\[.*\] //p' table | $mingw-c++filt >exports
expect '^vmp_start$' exports
expect_no '^(std::|vmp::internal::|pthread_|Zydis)' exports

# The guide's example is the same source as on Linux.
$mingw-g++-posix -std=c++20 -O2 -gdwarf-4 -DASMJIT_STATIC -Ipackage/include -isystem "$WINDOWS_ROOT/include" \
  -c "$root/docs/embedding_example.cc" -o example.o
link=("$mingw-g++-posix" example.o -static -Lpackage/lib "-L$WINDOWS_ROOT/lib" -lasmjit)
"${link[@]}" -o shared.exe package/lib/libvm_profiler.dll.a
"${link[@]}" -o static.exe -lvm_profiler -lZydis -lz -ldbghelp
for program in shared static; do
  run 0 $program.exe $program.folded
  expect_complete 10
  expect ';main;.*run \[interpreted\];spin \[baseline\] [0-9]+$' $program.folded
done

# C, for MSVC's own target. Its names and lines come from a PDB.
clang-19 --target=x86_64-pc-windows-msvc -ffreestanding -fasynchronous-unwind-tables -O2 -gcodeview -g -Wall -Werror -Ipackage/include \
  -c "$root/tests/windows/embedder.c" -o embedder.obj
printf 'LIBRARY kernel32.dll\nEXPORTS\nExitProcess\nGetStdHandle\nWriteFile\n' >kernel32.def
lld-link-19 /lib /machine:x64 /def:kernel32.def /out:kernel32.lib
lld-link-19 /debug /entry:Start /subsystem:console embedder.obj package/lib/vm_profiler.lib kernel32.lib
run 0 embedder.exe
expect '^RtlUserThreadStart;.*;Interpret;run \[interpreted\];Spin [0-9]+$' c.folded

# C++, through the headers' branches for MSVC.
headers=$(cd package/include && find . -name '*.h' ! -name '*aarch64.h' ! -name 'this_frame_*' ! -name 'sysv_*' -printf '%P\n')
awk '{ print "#include <" $0 ">" }' <<<"$headers" >public_headers.h
{ echo '#include <iostream>' && grep -rhE '^#include <' package/include; } |
  grep -vE 'asmjit/arm|a64|intrin' | sort -u >standard_headers.h
# MinGW's own <intrin.h> is written in GNU's extensions.
echo 'extern "C" void *_ReturnAddress(), *_AddressOfReturnAddress();' >intrin.h
clang++-19 --target=$mingw -fms-extensions -std=c++20 -O0 -gdwarf-4 -Wall -Werror -DASMJIT_STATIC -I. -Ipackage/include \
  -isystem "$WINDOWS_ROOT/include" "${mingw_headers[@]}" -c "$root/tests/windows/msvc_headers.cc" -o msvc_headers.o
$mingw-g++-posix msvc_headers.o -static -o msvc_headers.exe package/lib/libvm_profiler.dll.a
run 0 msvc_headers.exe
expect '^#0 +script'
expect '^#1 .*Interpret'
