# shellcheck shell=bash
# The linters and formatters, over every file that git tracks or would track.

files_matching() {
  local file
  git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
    if [[ -e $file ]]; then echo "$file"; fi
  done
}

cxx_files() { files_matching '*.cc' '*.h'; }
bazel_files() { files_matching '*BUILD.bazel' '*.bzl' '*WORKSPACE'; }

run_format() {
  cxx_files | xargs clang-format-19 -i
  bazel_files | xargs "${buildifier:?}" -lint=off
}

run_lint() {
  local failed=()
  cxx_files | xargs clang-format-19 --dry-run --Werror || failed+=(clang-format)
  bazel_files | xargs "${buildifier:?}" -mode=check -lint=warn || failed+=(buildifier)
  files_matching dev .ci/run '*.sh' | xargs shellcheck --external-sources || failed+=(shellcheck)
  # Headers are checked through the files that include them. Clang takes libstdc++ 12's own
  # stable_sort for a use of a deprecated function.
  files_matching '*.cc' |
    xargs -P "$(nproc)" -I {} clang-tidy-19 --quiet {} -- -std=c++20 -I. -DASMJIT_STATIC \
      -fno-caret-diagnostics -Wno-deprecated-declarations || failed+=(clang-tidy)
  if [[ ${#failed[@]} -gt 0 ]]; then
    say "lint failed: ${failed[*]}"
    return 1
  fi
  say "lint passed"
}
