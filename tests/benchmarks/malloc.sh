#!/usr/bin/env bash
# Prints the CPU time of a malloc/free pair. The rows take turns, and each keeps its best of eleven
# runs, so that a busy spell does not fall on one of them.
set -euo pipefail

# Usage: row TITLE PROGRAM BENCHMARK [VARIABLE=VALUE]...
row() {
  env "${@:4}" "tests/benchmarks/malloc_$2" --benchmark_filter="$3" --benchmark_min_time=0.2 \
    --benchmark_format=csv 2>/dev/null | awk -F, -v title="$1" 'NR == 2 { print title ":" $4 }'
}

jemalloc=LD_PRELOAD=libjemalloc.so.2
for _ in {1..11}; do
  row "glibc" plain Pair
  row "glibc, hooks off" hooked Pair
  row "glibc, sampled at 512 KiB" hooked Sampled
  row "jemalloc" plain Pair $jemalloc
  row "jemalloc, hooks off" hooked Pair $jemalloc
  row "jemalloc, sampled at 512 KiB" hooked Sampled $jemalloc
  row "jemalloc, with its own profiler at 512 KiB" plain Pair $jemalloc \
    MALLOC_CONF=abort_conf:true,prof:true,lg_prof_sample:19
done | LC_ALL=C sort -t: -k1,1 -k2,2g | awk -F: '!seen[$1]++ { printf "%-44s %5.1f ns\n", $1, $2 }'
