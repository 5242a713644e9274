# shellcheck shell=bash
# What the matrices share that compile against the package and several versions of a library. They
# start in a directory that has packaging/vm_profiler.tar and the sources that they name.
set -uo pipefail

work=$(mktemp -d -p "${TEST_TMPDIR:-/tmp}")
trap 'rm -rf "$work"' EXIT
tar -xf packaging/vm_profiler.tar -C "$work" --strip-components=1 || exit 1

# The directory has none of the library's own headers, so those come from the package.
# shellcheck disable=SC2034  # The matrices use these.
compile=(g++ -std=c++20 -Wall -Wextra -Wconversion -Werror -Wno-missing-field-initializers
  -I"$work/include" -I.)
# shellcheck disable=SC2034
profiler=(-L"$work/lib" -lvm_profiler "-Wl,-rpath,$work/lib")
# shellcheck disable=SC2034
googletest=(-lgmock_main -lgmock -lgtest -pthread)

# Usage: check_each FUNCTION PREFIXES
# Calls the function with each of the colon-separated prefixes, and fails if any call does.
check_each() {
  local prefixes prefix status=0
  IFS=: read -ra prefixes <<<"$2"
  [[ ${#prefixes[@]} -gt 0 ]] || status=1
  for prefix in "${prefixes[@]}"; do
    echo "== $prefix"
    if "$1" "$prefix"; then echo "== passed: $prefix"; else echo "== FAILED: $prefix" && status=1; fi
  done
  return $status
}
