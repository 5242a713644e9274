# shellcheck shell=bash
# Picks the tests to run, and installs only what those need.

# Usage: run_tests [--all | --arch CPU | --os SYSTEM] [BAZEL ARGUMENT]...
run_tests() {
  local suite=core argument targets=(//...) flags=()
  if [[ ${1:-} == --all ]]; then
    suite=all
    shift
  elif [[ ${1:-} == --arch ]]; then
    [[ $# -ge 2 ]] || fail_usage "--arch takes the name of a CPU"
    if [[ $2 == "$(uname -m)" ]]; then suite=all; else suite=$2; fi
    shift 2
  elif [[ ${1:-} == --os ]]; then
    [[ ${2:-} == linux || ${2:-} == windows ]] || fail_usage "--os takes linux or windows"
    if [[ $2 == linux ]]; then suite=all; else suite=$2; fi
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
    windows)
      source tools/dev/windows.sh
      need_wine
      flags=("${windows_flags[@]:?}")
      [[ ${#targets[@]} -eq 0 ]] || targets=(//tests:under_wine)
      ;;
    *) fail_usage "cannot test for '$suite' here; only aarch64 is emulated" ;;
  esac
  run_bazel test "${flags[@]}" "${targets[@]}" "$@"
}

# Whether a target pattern holds a test that the core suite leaves out.
is_beyond_core() {
  [[ -n $(run_bazel query "attr(tags, beyond_core, tests($1))" 2>/dev/null) ]]
}
