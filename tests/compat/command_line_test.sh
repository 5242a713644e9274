#!/usr/bin/env bash
# Runs each released subcommand, flag and choice, since --help does not show that one is accepted.
source tests/compat/common.sh
unpack
export PATH=$prefix/bin:$PATH
echo 'fn twice(n) { return n + n; } print(twice(21));' >script.vm

entries command_lines.txt | while read -r expected command; do
  status=0
  bash -c "exec $command" </dev/null >output 2>&1 &
  wait $! || status=$?
  if [[ $command == *--perf-map* ]]; then rm "/tmp/perf-$!.map"; fi
  [[ $status == "$expected" ]] || fail "$command: status $status, not $expected:"$'\n'"$(cat output)"
done
