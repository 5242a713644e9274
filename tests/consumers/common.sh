# shellcheck shell=bash
# Each test builds a small embedder in a directory of its own, outside the checkout.
set -euo pipefail

runfiles=$PWD
cd "$(mktemp -d -p "$TEST_TMPDIR")"

# The tree is moved after unpacking, to show that it is relocatable.
unpack() {
  tar -xf "$runfiles/packaging/vm_profiler.tar"
  mv vm_profiler-* prefix
  export prefix=$PWD/prefix
}

expect_in() {
  if ! grep -qE -- "$2" "$1"; then
    echo "expected /$2/ in $1:" >&2
    cat "$1" >&2
    exit 1
  fi
}

expect_example_works() {
  "$1" example.folded
  expect_in example.folded ';main;.*run \[interpreted\];spin \[baseline\] [0-9]+$'
}
