#!/usr/bin/env bash
# What each means of vmp record costs at 1 kHz, with no privileges: the share of time that it takes
# from a thread with 64 frames, and the CPU time of vmp itself. Medians of 7 runs that take turns.
set -euo pipefail
export LC_ALL=C

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tar -xf packaging/vm_profiler.tar --strip-components=1 -C "$work"

record="$work/bin/vmp record -o $work/profile.folded"
declare -A commands=(
  ["not profiled"]="-- env"
  ["perf copies"]="-- $record --engine outside --"
  ["signals"]="-- $record --engine inside --"
  ["stops"]="no_perf -- $record --engine outside --"
)

for _ in {1..7}; do
  for name in "${!commands[@]}"; do
    read -ra command <<<"${commands[$name]}"
    tests/cli/restricted unprivileged "${command[@]}" tests/benchmarks/overhead --subject \
      2>/dev/null >>"$work/$name"
  done
done

# Usage: median FILE COLUMN
median() { cut -d' ' -f"$2" "$work/$1" | sort -n | sed -n 4p; }

for name in "${!commands[@]}"; do
  printf '%-14s %s%% taken, and %s%% of a core in vmp\n' \
    "$name" "$(median "$name" 1)" "$(median "$name" 2)"
done
