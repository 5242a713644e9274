#!/usr/bin/env bash
# Usage: between_cpu_times.sh FROM_MS TO_MS record|verify ARGUMENTS...
# Has vmp cover a stretch of the program's CPU time. Its own --delay and --duration go by the wall
# clock, and so cover less of the program on a busy machine.
set -u
from=$1 to=$2
vmp "$3" --delay 100000 "${@:4}" &
launcher=$!

# Fails if the program ends first.
wait_for_cpu_time() {
  local program fields
  while kill -0 "$launcher" 2>/dev/null; do
    read -r program _ <"/proc/$launcher/task/$launcher/children"
    if [[ -n $program ]] && read -ra fields <"/proc/$program/stat"; then
      (((fields[13] + fields[14]) * 1000 / $(getconf CLK_TCK) >= $1)) && return 0
    fi
    sleep 0.05
  done 2>/dev/null
  return 1
}

wait_for_cpu_time "$from" && vmp start "$launcher" && wait_for_cpu_time "$to" && vmp stop "$launcher"
wait "$launcher"
