#!/usr/bin/env bash
source tests/consumers/common.sh
unpack

rustc --edition 2021 -O -D warnings -L "$prefix/lib" -C "link-arg=-Wl,-rpath,$prefix/lib" \
  "$runfiles/tests/consumers/rust/embedder.rs"
./embedder >out 2>crash_form

# Each stack begins at the function that marked itself as the outermost.
expect_in out '^embedder::root;embedder::interpret;run \[interpreted\];embedder::spin.* [0-9]+$'
for file in out crash_form; do
  sed -n 's/^#[0-9]* \([^ ]*\).*/\1/p' "$file" | paste -sd ';' >frames
  expect_in frames '^run;embedder::interpret;embedder::root$'
done
