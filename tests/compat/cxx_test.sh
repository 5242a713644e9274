#!/usr/bin/env bash
# Compiles C++ that was written for the release against the new headers, and runs it.
source tests/compat/common.sh
unpack
expect_released_files_unchanged

flags=(-std=c++20 -fno-exceptions -DASMJIT_STATIC -I"$prefix/include")
libraries=(-L"$prefix/lib" -lvm_profiler "-Wl,-rpath,$prefix/lib" -lasmjit)

g++ "${flags[@]}" "$compat/released/embedding_example.cc" "${libraries[@]}" -o guide
./guide guide.folded
expect_in guide.folded ';main;.*run \[interpreted\];spin \[baseline\] [0-9]+$'

g++ "${flags[@]}" "$compat/cxx/api_x86_64.cc" "${libraries[@]}" -o api
./api

# The build does not need a cross compiler, so this check runs only where one is installed.
if command -v aarch64-linux-gnu-g++ >/dev/null; then
  aarch64-linux-gnu-g++ "${flags[@]}" -fsyntax-only "$compat/cxx/cpu_aarch64.cc"
else
  echo "There is no cross compiler, so the AArch64 registers were not checked."
fi

# Compiling LLVM's headers would take longer than the rest of this test, so the LLVM adapter's one
# function is matched as text.
expect_in "$prefix/include/vm_profiler/adapters/llvm/orc_listener.h" \
  'Status ProfileLlvmJit\(llvm::orc::LLJIT& \w+\)'
