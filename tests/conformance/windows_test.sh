#!/usr/bin/env bash
# CPython and Node for Windows, as MSVC built them: their unwind data, and then their profiles.
source tests/windows/common.sh
unpack
programs=${WINDOWS_PROGRAMS:?}
vmp=package/bin/vmp.exe

MORE_DLLS="Z:$programs/python312.dll;Z:$programs/msvcp140.dll;Z:$programs/Library/bin/sqlite3.dll" \
  run 0 "$root/tests/windows/pdata_test.exe" --gtest_filter='Pdata.*'
grep '\.dll' out

cat >work.py <<'PYTHON'
import json, sqlite3, zlib
rows = [{"n": n, "text": str(n) * 9} for n in range(20000)]
database = sqlite3.connect(":memory:")
database.execute("create table t (n, text)")
for _ in range(15):
    zlib.compress(json.dumps(rows).encode())
    database.executemany("insert into t values (:n, :text)", rows)
    database.execute("select count(distinct text) from t").fetchall()
PYTHON
run 0 $vmp record -o python.folded -- "$programs/python.exe" work.py
cat out
expect_complete 200
# Only exports have names, and SQLite's are jumps to the functions that do the work.
expect '^RtlUserThreadStart;.*;_PyEval_EvalFrameDefault;.*;sqlite3\.dll\+0x' python.folded

cat >work.js <<'SCRIPT'
const fib = (n) => (n < 2 ? n : fib(n - 1) + fib(n - 2));
for (let i = 0; i < 40; ++i) Array.from({ length: 50_000 }, (_, n) => (n * 7919) % 1009).sort((a, b) => a - b + fib(2) - 1);
SCRIPT
NODE_SKIP_PLATFORM_CHECK=1 run 0 $vmp record -o node.folded -- "$programs/node.exe" work.js
cat out
expect_complete 200 0.99
expect '^RtlUserThreadStart;.*;node::Start.*generated code' node.folded
