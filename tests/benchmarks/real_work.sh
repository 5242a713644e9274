#!/usr/bin/env bash
exec python3 tests/benchmarks/real_work.py packaging/vm_profiler.tar "$@"
