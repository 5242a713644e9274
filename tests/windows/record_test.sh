#!/usr/bin/env bash
# vmp record and jit_test_vm, as they come in the zip.
source tests/windows/common.sh
unpack
cp -L "$root"/tests/windows/{host.exe,plugin_a.dll,plugin_b.dll} .
vmp=package/bin/vmp.exe
vm=package/bin/jit_test_vm.exe
examples=package/share/vm_profiler/examples
script_stack='^RtlUserThreadStart;.*;main;.*\(top level\) \[interpreted\];.*;qsort_s;.*;digit_sum \[[a-z]+\] [0-9]+$'

# Usage: start NAME PROGRAM [ARGUMENT]...
# Runs a copy of the program under that name, and sets `pid` to the id that Windows gives it.
start() {
  cp "$2" "$1"
  timeout 200 wine "./$1" "${@:3}" </dev/null >/dev/null 2>&1 &
  started=$!
  for _ in {1..100}; do
    pid=$(wine wmic process get name,processid </dev/null | tr -d '\0\r' | awk -v name="$1" '$1 == name { print $2 }')
    [[ -z $pid ]] || return 0
    sleep 0.1
  done
  fail "$1 did not start"
}

# The demo, in process, launched and attached.
run 0 $vm --hz 2000 --profile in.folded $examples/mixed_stack.vm
expect_complete 100
expect "$script_stack" in.folded

# From outside, a rare sample in Wine's system-call dispatcher is incomplete. These runs are long
# enough that one such sample is far less than a thousandth of them.
sed 's/round < 900/round < 3600/' $examples/mixed_stack.vm >longer.vm
run 0 $vmp record -o launched.folded -o launched.html -- $vm longer.vm
expect_complete 100
expect "$script_stack" launched.folded
expect digit_sum launched.html

{ cat $examples/mixed_stack.vm && echo 'while 1 { sort_round(numbers); }'; } >endless.vm
start "attached_$$.exe" $vm endless.vm
run 0 $vmp record --pid "$pid" --delay 1 --duration 10 -o attached.folded
kill -0 $started || fail "the program did not run on"
wine taskkill /f /pid "$pid" >/dev/null
expect_complete 100
expect "$script_stack" attached.folded

# A frame chain, and coroutines, are read from outside too.
run 0 $vmp record -o chain.folded -- $vm --tier chain $examples/mixed_stack.vm
expect ';main;.*;sort_round \[interpreted\];.*;qsort_s;.*;digit_sum \[interpreted\]' chain.folded
echo 'fn spin(n) { while n > 0 { n = n - 1; } } resume(coroutine(spin), 1_000_000_000);' >coroutine.vm
run 0 $vmp record -o coroutines.folded -- $vm coroutine.vm
expect '^RtlUserThreadStart;.*;start coroutine \[stub\];' coroutines.folded

# The verifier passes the VM's rules, and catches a corrupted one.
run 0 $vm --verify --max-steps 20000 --tier jit $examples/tail_calls.vm
expect '^exact at 20000 of 20000 instructions$'
run 1 $vm --verify --max-steps 20000 --tier jit --rules corrupt $examples/tail_calls.vm
expect '^ +source +VM'

# DLLs that take each other's place, a fiber, and a sleep by either clock.
run 0 $vmp record -o work.folded -- host.exe work Work{A,B,A,B,A,B} fiber fiber sleep
expect ';main;.*;WorkA ' work.folded
expect ';main;.*;WorkB ' work.folded
expect '^[^[].*::SpinB\(' work.folded
expect_no 'NtDelayExecution|;main;.*SpinB' work.folded
run 0 $vmp record --clock wall -o wall.folded -- host.exe work sleep
expect ';main;.*;NtDelayExecution ' wall.folded

# A delay leaves out the start, a duration the end, and the program's children are followed.
run 0 $vmp record --clock wall --delay 1.5 -o late.folded -- host.exe work WorkA sleep{,,,,,,,,,}
expect NtDelayExecution late.folded
expect_no WorkA late.folded
run 0 $vmp record --clock wall --duration 1 -o early.folded -- host.exe work sleep{,,,,,} WorkA
expect NtDelayExecution early.folded
expect_no WorkA early.folded
run 0 $vmp record --merge -o child.folded -- cmd /c host.exe work WorkA WorkA
expect 'host.exe.*;main;.*;WorkA ' child.folded

# Arguments, output and the exit code pass through, and paths are UTF-8.
# shellcheck disable=SC1003  # The backslashes are the arguments' own.
run 3 $vmp record -o 'é 漢.folded' -- host.exe echo '' 'a b' '"q"' 'x\' 'y z\' '\"' '%PATH%&é漢'
# shellcheck disable=SC1003
grep -qF '<><a b><"q"><x\><y z\><\"><%PATH%&é漢>' out || fail "the arguments became $(cat out)"
[[ -e 'é 漢.folded' ]] || fail "the profile has another name"

# Reports, kept code, and a command for each saved file.
run 0 $vmp record --keep-code -o 'a&b.pb.gz' --on-save 'host.exe echo' -- $vm $examples/mixed_stack.vm
expect '<Z:.*a&b.pb.gz>'
expect 'on-save exited with 3'
run 0 $vmp report 'a&b.pb.gz' --instructions
expect 'optimized at 0x'
expect 'native at 0x'

run 127 $vmp record -- no_such_program
expect 'no_such_program: command not found'
run 126 $vmp record -- script.BAT
expect 'is a batch file'
run 125 $vmp record --pid 999996
expect 'there is no process 999996'
run 125 $vmp record -o none/p.html -- host.exe echo ran
expect 'cannot write none/p.html'
expect_no '<ran>'
run 125 $vmp record --alloc 512k -- host.exe echo
expect '--alloc is not available on Windows'
run 125 $vmp verify -- host.exe echo
expect "'vmp verify' is not available on Windows"
