#!/bin/sh
# Runs an AArch64 test. A test that starts a program puts $EMULATOR before it.
#
# The CPU signs return addresses, with a cipher that is quick to emulate.
export EMULATOR="qemu-aarch64 -cpu max,pauth-impdef=on,sve=off -L /usr/aarch64-linux-gnu"
exec $EMULATOR "$@"
