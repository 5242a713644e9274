# shellcheck shell=bash
# For the tests that start Windows programs from a shell. It leaves them in an empty directory.
set -euo pipefail

root=$PWD
unset XML_OUTPUT_FILE # A GoogleTest program would take it for a Windows path.
cd "$TEST_TMPDIR"

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# Usage: run STATUS PROGRAM [ARGUMENT]...
# Expects that status within two minutes, and leaves both streams in the file "out".
run() {
  local status=0
  # Pipes, because under Wine CPython cannot start with files for its streams.
  : | timeout 120 wine "${@:2}" 2>&1 | tr -d '\r' >out || status=$?
  [[ $status -eq $1 ]] || fail "${*:2} gave status $status, and not $1: $(cat out)"
}

# Usage: expect PATTERN [FILE]
expect() { grep -qE -- "$1" "${2:-out}" || fail "no '$1' in: $(head -c 4000 "${2:-out}")"; }
expect_no() { ! grep -E -- "$1" "${2:-out}" || fail "found '$1'"; }

# Usage: expect_complete FEWEST_SAMPLES [SHARE]
# Reads a summary in "out".
expect_complete() {
  awk -v fewest="$1" -v share="${2:-0.999}" '/^Complete stacks:/ { found = $5 >= fewest && $3 >= share * $5 }
    END { exit !found }' out || fail "too few complete stacks in: $(cat out)"
}

# Unpacks the zip as the directory "package".
unpack() {
  unzip -q "$root/packaging/vm_profiler.zip"
  mv vm_profiler-* package
}
