#!/usr/bin/env bash
# Usage: run.sh NODE PACKAGE_LOCK TEST_FILE
# Runs a Node test beside the npm packages, with the fixtures in its working directory.
set -euo pipefail

PATH=$(dirname "$(realpath "$1")"):$PATH
work=$TEST_TMPDIR/work
mkdir -p "$work"
tests/viewers/write_fixtures "$work"
for example in tail_calls deoptimize; do
  jit_test_vm/jit_test_vm --hz 5000 --profile "$work/$example.json.gz" \
    "jit_test_vm/examples/$example.vm" >/dev/null 2>&1
done
jit_test_vm/jit_test_vm --alloc 64k --clock none --metric live-bytes --profile "$work/leak.json.gz" \
  --profile "$work/leak.pb.gz" jit_test_vm/examples/leak.vm >/dev/null 2>&1
ln -s "$(dirname "$(realpath "$2")")/node_modules" "$work/node_modules"
ln -s "$PWD/vm_profiler/cli/vmp" "$PWD/jit_test_vm/jit_test_vm" "$PWD/jit_test_vm/examples" "$work"
cp "$3" tests/viewers/browser.mjs "$work"
cd "$work"
HOME=$work exec node --test "${3##*/}"
