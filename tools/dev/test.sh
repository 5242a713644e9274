# shellcheck shell=bash
# Picks the tests to run, and installs only what those need.

# Usage: run_tests [--all | --arch CPU] [BAZEL ARGUMENT]...
run_tests() {
  local suite=core argument targets=(//...) flags=()
  if [[ ${1:-} == --all ]]; then
    suite=all
    shift
  elif [[ ${1:-} == --arch ]]; then
    [[ $# -ge 2 ]] || fail_usage "--arch takes the name of a CPU"
    if [[ $2 == "$(uname -m)" ]]; then suite=all; else suite=$2; fi
    shift 2
  fi

  for argument in "$@"; do
    [[ $argument == //* ]] || continue
    targets=()
    # A test that is asked for by name must run, whatever it needs.
    if [[ $suite == core ]] && is_beyond_core "$argument"; then suite=all; fi
  done

  case $suite in
    core) flags=(--build_tests_only --test_tag_filters=-beyond_core) ;;
    all) need_test_tools ;;
    aarch64)
      source tools/dev/cross.sh
      need_cross_tools
      flags=("${cross_flags[@]:?}")
      [[ ${#targets[@]} -eq 0 ]] || targets=(//tests:emulated)
      ;;
    *) fail_usage "cannot test for '$suite' here; only aarch64 is emulated" ;;
  esac
  run_bazel test "${flags[@]}" "${targets[@]}" "$@"
}

# Whether a target pattern holds a test that the core suite leaves out.
is_beyond_core() {
  [[ -n $(run_bazel query "attr(tags, beyond_core, tests($1))" 2>/dev/null) ]]
}
