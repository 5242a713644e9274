#!/bin/sh
# Runs a Windows test under Wine. A test that is a script starts Wine itself.
export LC_ALL=C.UTF-8
[ "$(head -c 2 "$1")" = MZ ] || exec "$@"

# GoogleTest takes a path with no drive to be relative. Wine has the root directory as Z:.
export XML_OUTPUT_FILE="Z:$XML_OUTPUT_FILE" TEST_TMPDIR="Z:$TEST_TMPDIR"
exec wine "$@"
