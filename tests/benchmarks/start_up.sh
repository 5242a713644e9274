#!/usr/bin/env bash
# What vmp record adds to a program that only prints the time: until it does so, and until the
# profile is saved. Each figure is the difference between the medians of 21 runs that take turns.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tar -xf packaging/vm_profiler.tar --strip-components=1 -C "$work"

# Usage: run FILE COMMAND...
run() {
  local began=${EPOCHREALTIME/./} printed
  printed=$("${@:2}" 2>/dev/null)
  echo "$((printed - began)) $((${EPOCHREALTIME/./} - began))" >>"$work/$1"
}

# Usage: added COLUMN
added() {
  for file in recorded alone; do cut -d' ' -f"$1" "$work/$file" | sort -n | sed -n 11p; done |
    xargs | awk '{ printf "%.1f", ($1 - $2) / 1000 }'
}

# Usage: row TITLE COMMAND...
row() {
  rm -f "$work"/{alone,recorded}
  for _ in {1..21}; do
    run alone "${@:2}"
    run recorded "$work/bin/vmp" record -o "$work/profile.folded" -- "${@:2}"
  done
  echo "$1: $(added 1) ms more to start, and $(added 2) ms more in all"
}

export LC_ALL=C
row date date +%s%6N
for node in "$(node -p process.execPath)" conda-node24; do
  row "Node $("$node" --version)" "$node" -p 'String(Date.now() * 1000)'
done
