#!/usr/bin/env bash
# Usage: asmjit_test.sh OBJECT...
# Builds RuleAssembler's tests, the guide's example and the test VM against each asmjit in
# ASMJIT_PREFIXES, and has the verifier check their code. The objects are the test VM's. Only its
# JIT uses asmjit, so only that is compiled again.
source tests/conformance/toolchains.sh

objects=()
for object in "$@"; do
  name=${object##*/}
  [[ -e jit_test_vm/jit/${name%%.*}.cc ]] || objects+=("$object")
done
jit_sources=()
for file in jit_test_vm/jit/*.cc; do
  [[ $file == *aarch64.cc ]] || jit_sources+=("$file")
done

check() {
  grep -rh 'define ASMJIT_LIBRARY_VERSION' "$1/include/asmjit" || return
  local build=("${compile[@]}" -DASMJIT_STATIC -isystem "$1/include") script
  local libraries=("${profiler[@]}" -L"$1/lib" -L"$1/lib/x86_64-linux-gnu" -lasmjit
    "-Wl,-rpath,$1/lib")

  "${build[@]}" tests/codemap/rule_assembler_test.cc "${libraries[@]}" "${googletest[@]}" \
    -o "$work/test" && "$work/test" --gtest_brief=1 || return

  "${build[@]}" docs/embedding_example.cc "${libraries[@]}" -o "$work/example" &&
    "$work/example" "$work/example.folded" 2>/dev/null &&
    grep -E ';main;.*run \[interpreted\];spin \[baseline\] ' "$work/example.folded" || return

  "${build[@]}" "${jit_sources[@]}" "${objects[@]}" "${libraries[@]}" -o "$work/vm" || return
  for script in "$work"/share/vm_profiler/examples/{coroutines,deoptimize,mixed_stack,tail_calls}.vm; do
    echo -n "${script##*/}: "
    "$work/vm" --tier jit --verify --max-steps 100000 "$script" 2>&1 | tail -1 || return
  done
}

check_each check "${ASMJIT_PREFIXES:?}"
