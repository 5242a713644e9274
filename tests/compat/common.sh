# shellcheck shell=bash
# What the tests share. Each runs in an empty directory, outside the checkout.
set -euo pipefail

export runfiles=$PWD
export compat=$runfiles/tests/compat
cd "$(mktemp -d -p "$TEST_TMPDIR")"
export prefix=$PWD/prefix

unpack() {
  mkdir "$prefix"
  tar -xf "$runfiles/packaging/vm_profiler.tar" -C "$prefix" --strip-components=1
}

fail() {
  echo "$*" >&2
  exit 1
}

# Prints a file of lists/ without its comments and blank lines.
entries() { grep -vE '^(#|$)' "$compat/lists/$1"; }

# Usage: expect_all LIST WHERE <NAMES
# Fails, and names what is missing, unless each entry of LIST is a line of NAMES.
expect_all() {
  local expected missing
  expected=$(entries "$1" | sort -u) || fail "lists/$1 is empty or missing"
  missing=$(sort -u | comm -13 - <(echo "$expected") | c++filt)
  [[ -z $missing ]] || fail "lists/$1 has entries that are not in $2:"$'\n'"$missing"
}

expect_in() {
  grep -qE -- "$2" "$1" || fail "expected /$2/ in $1:"$'\n'"$(cat "$1")"
}

# A rename across the repository would also edit the frozen files, and so hide what it broke.
expect_released_files_unchanged() {
  (cd "$compat/released" && sha256sum --check --quiet --strict SHA256SUMS) ||
    fail "the files in tests/compat/released must stay as they were released"
}
