#!/usr/bin/env bash
# The host's exception handlers, crash dumps and exit work as they do without the profiler.
source tests/windows/common.sh
host=$root/tests/windows/host.exe

run 42 "$host" crash
expect '^([1-9][0-9]+) samples, \1 past a gap, 0 complete$'
expect '^crash handler: c0000005 after 1 exceptions, dump written$'
[[ $(head -c 4 crash.dmp) == MDMP ]] || fail "crash.dmp is no dump"
expect '#0 .*host.exe'
expect 'RtlUserThreadStart.*ntdll.dll'

run 0 "$host" faults
expect '^20000 faults, 20000 stores$'

run 0 "$host" stop_the_world
expect '^stopped 4 threads$'

for _ in {1..40}; do run 7 "$host" exit; done
