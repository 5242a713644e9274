#!/bin/sh
# Runs a Windows test under Wine. A test that is a script starts Wine itself.
export LC_ALL=C.UTF-8

# Debian's wine64 has no preloader, so a randomly placed heap can take an address that Wine needs.
# The program then exits with 1 before it starts. `setarch -R` turns address randomization off, where
# the container allows that.
fixed_layout="setarch -R"
$fixed_layout true 2>/dev/null || fixed_layout=

[ "$(head -c 2 "$1")" = MZ ] || exec $fixed_layout "$@"

# GoogleTest takes a path with no drive to be relative. Wine has the root directory as Z:.
export XML_OUTPUT_FILE="Z:$XML_OUTPUT_FILE" TEST_TMPDIR="Z:$TEST_TMPDIR"
exec $fixed_layout wine "$@"
