# shellcheck shell=bash
# Runs the libFuzzer targets, one to a core, each on a corpus that is kept between runs.

# Usage: run_fuzzer DIRECTORY SECONDS TARGET
run_fuzzer() {
  mkdir -p "$1/$3"
  if FUZZ_TARGET=$3 FUZZ_SEED=$1/$3/seed "$1/fuzzer" -max_total_time="$2" -timeout=10 \
    -artifact_prefix="$1/$3-" "$1/$3" >"$1/$3.log" 2>&1; then
    echo "$3: $(tail -1 "$1/$3.log")"
  else
    echo "$3 failed: see $1/$3.log"
    return 1
  fi
}

# Usage: run_fuzzers SECONDS TARGET...
run_fuzzers() {
  local work=${tool_directory:?}/fuzz
  run_bazel build --config=fuzz //tests/fuzz:fuzzer
  mkdir -p "$work"
  cp -f bazel-bin/tests/fuzz/fuzzer "$work"
  export -f run_fuzzer
  printf '%s\n' "${@:2}" | xargs -P "$(nproc)" -n 1 bash -c 'run_fuzzer "$@"' - "$work" "$1"
}
