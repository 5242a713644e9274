# shellcheck shell=bash
# The linters and formatters, over every file that git tracks or would track.

files_matching() {
  local file
  git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
    if [[ -e $file ]]; then echo "$file"; fi
  done
}

cxx_files() { files_matching '*.c' '*.cc' '*.h'; }
bazel_files() { files_matching '*BUILD.bazel' '*.bzl' '*WORKSPACE'; }

run_format() {
  cxx_files | xargs clang-format-19 -i
  bazel_files | xargs "${buildifier:?}" -lint=off
}

# The linters run in a copy of the scripts, beside the npm packages.
lint_javascript() {
  local lock work status=0
  lock=$(run_bazel query --output=location @node_tools//:package-lock.json) || return 1
  work=$(mktemp -d)
  ln -s "${lock%/*:*:*: source file*}/node_modules" "$work/node_modules"
  files_matching '*.js' '*.cjs' '*.mjs' | xargs cp --parents -t "$work"
  (
    cd "$work" &&
      node_modules/.bin/eslint --config tools/node/eslint.config.mjs . &&
      node_modules/.bin/tsc --noEmit --allowJs --checkJs --strict --target es2022 --skipLibCheck \
        vm_profiler/export/*.js vm_profiler/adapters/*/*.cjs
  ) || status=1
  rm -rf "$work"
  return $status
}

# Other code picks a CPU's header or source file, and does not ask which CPU it has.
lint_cpu_tests() {
  ! cxx_files | grep -vE '(aarch64|x86_64)\.(cc|h)$|/(cpu|isa|this_frame)\.h$' |
    xargs grep -nE '__(x86_64|amd64|aarch64|arm64)__|cpu::kName *[!=]='
}

# Usage: tidy FLAG... <FILES
# Headers are checked through the files that include them. Clang takes libstdc++ 12's own
# stable_sort for a use of a deprecated function.
tidy() {
  xargs -P "$(nproc)" -I {} "${clang_tidy:?}" --quiet {} -- -std=c++20 -I. -DASMJIT_STATIC \
    -fno-caret-diagnostics -Wno-deprecated-declarations "$@"
}

run_lint() {
  local failed=() vm_headers=(-include tools/dev/without_llvm_json.h) directory
  for directory in "$(node -p 'path.resolve(process.execPath, "../../include/node")')" \
    /usr/include/luajit-2.1 /usr/lib/llvm-14/include; do
    vm_headers+=(-isystem "$directory")
  done
  cxx_files | xargs clang-format-19 --dry-run --Werror || failed+=(clang-format)
  bazel_files | xargs "${buildifier:?}" -mode=check -lint=warn || failed+=(buildifier)
  files_matching dev .ci/run '*.sh' | xargs shellcheck --external-sources || failed+=(shellcheck)
  lint_javascript || failed+=(eslint/tsc)
  lint_cpu_tests || failed+=("tests of the CPU")
  files_matching '*.c' | xargs -I {} "${clang_tidy:?}" --quiet {} -- -std=c99 -I. || failed+=(clang-tidy)
  files_matching '*.cc' ':!*aarch64.cc' | tidy --target=x86_64-linux-gnu "${vm_headers[@]}" ||
    failed+=(clang-tidy)
  files_matching '*aarch64.cc' | tidy --target=aarch64-linux-gnu || failed+=(clang-tidy)
  if [[ ${#failed[@]} -gt 0 ]]; then
    say "lint failed: ${failed[*]}"
    return 1
  fi
  say "lint passed"
}
