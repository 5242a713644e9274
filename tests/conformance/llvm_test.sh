#!/usr/bin/env bash
# Builds and runs the LLVM adapter's tests against each LLVM in LLVM_PREFIXES.
source tests/conformance/toolchains.sh

check() {
  grep 'define LLVM_VERSION_STRING' "$1/include/llvm/Config/llvm-config.h" || return
  local major
  major=$(sed -n 's/^#define LLVM_VERSION_MAJOR //p' "$1/include/llvm/Config/llvm-config.h")
  "${compile[@]}" -isystem "$1/include" tests/real_vms/llvm_adapter_test.cc "${profiler[@]}" \
    "${googletest[@]}" -L"$1/lib" "-lLLVM-$major" "-Wl,-rpath,$1/lib" -o "$work/adapter_test" &&
    "$work/adapter_test" --gtest_brief=1
}

check_each check "${LLVM_PREFIXES:?}"
