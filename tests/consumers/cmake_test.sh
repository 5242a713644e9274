#!/usr/bin/env bash
source tests/consumers/common.sh
unpack
cp "$runfiles"/tests/consumers/{cmake/CMakeLists.txt,c/allocator.c} "$prefix/share/doc/vm_profiler/docs/embedding_example.cc" .
cmake -B build -DCMAKE_PREFIX_PATH="$prefix"
cmake --build build
expect_example_works build/with_vm_profiler
expect_example_works build/with_static
for kind in malloc malloc_static; do
  "build/with_$kind" >allocator.folded
  expect_in allocator.folded ';main 1002$'
done
