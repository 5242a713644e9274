#!/usr/bin/env bash
# Prints the table in docs/performance.md: how right our stacks are, beside perf's.
set -euo pipefail

programs=$PWD/tests/real_vms
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tar -xf packaging/vm_profiler.tar --strip-components=1 -C "$work"
cd "$work"

# Every tool skips the first 2 s of a program that runs for 6 s.
exact_share() {
  bin/vmp verify --delay 2 --duration 3.5 --gap 5 --steps 1000 "$@" 6 2>&1 >/dev/null |
    awk '/^exact at/ { printf "%.2f%% | ", int(1e4 * $3 / $5) / 100 }'
}

# Usage: our_share CALLER COMMAND...
our_share() {
  bin/vmp record --delay 2 --duration 3.5 -o p.folded -- "${@:2}" 6 >/dev/null 2>&1
  awk -v caller="$1" '/^_start;/ || !/^\[kernel|^clone|^__clone/ { all += $NF; if (index($0, ";" caller)) found += $NF }
    END { printf "%.1f%% | ", int(1e3 * found / all) / 10 }' p.folded
}

# Usage: perf_share fp|dwarf CALLER COMMAND...
perf_share() {
  # shellcheck disable=SC2016
  HOME=$work NODE_OPTIONS=--perf-basic-prof perf record -q -N -D 2000 -F 500 -e cpu-clock:u --call-graph "$1" \
    -o p.data sh -c 'echo $$ >id; exec "$@"' sh "${@:3}" 6 >/dev/null 2>&1
  HOME=$work perf script -i p.data --no-inline --tid "$(cat id)" -F ip,sym 2>/dev/null |
    awk -v RS= -v caller="$2" '{ ++all } index($0, " " caller) { ++found } END { printf "%.1f%% | ", int(1e3 * found / all) / 10 }'
  rm -f "/tmp/perf-$(cat id).map"
}

# Usage: row NAME CALLER COMMAND...
row() {
  printf '| %s | ' "$1"
  exact_share -- "${@:3}"
  exact_share --frame-pointers -- "${@:3}"
  our_share "${@:2}"
  perf_share fp "${@:2}"
  perf_share dwarf "${@:2}"
  echo
}

echo '| Program | Exact | Frame pointers | vmp record | perf, fp | perf, dwarf |'
for node in node conda-node24; do
  version=$("$node" -p 'parseInt(process.versions.node)')
  row "Node $version, mixed JavaScript" node::Start "$node" "$programs/mixed.js"
  row "Node $version, return_call" node::Start "$node" "$programs/tail_calls.js"
done
row LuaJIT lua_cpcall luajit "$programs/mixed.lua"
row 'LLVM tailcc, frame pointers' main "$programs/llvm_tail_calls" all
row 'LLVM tailcc, none' main "$programs/llvm_tail_calls" none
