# shellcheck shell=bash
# The linters and formatters, over every file that git tracks or would track.

# Leaves out the copies of a release's files, which must stay as they were.
files_matching() {
  local file
  git ls-files --cached --others --exclude-standard -- "$@" ':!tests/compat/released' |
    while read -r file; do
      if [[ -e $file ]]; then echo "$file"; fi
    done
}

cxx_files() { files_matching '*.c' '*.cc' '*.h'; }
bazel_files() { files_matching '*.bazel' '*.bzl' '*WORKSPACE'; }

run_format() {
  cxx_files | xargs clang-format-19 -i
  bazel_files | xargs "${buildifier:?}" -lint=off
  files_matching '*.rs' | xargs rustfmt --edition 2021 --config use_small_heuristics=Max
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

# A file may include only from its own folder and from those before it in layers.bzl. Bazel cannot
# check that for the two public packages, whose targets link in the folders behind their headers.
lint_layers() {
  # shellcheck disable=SC2016  # The dollar signs are awk's.
  cxx_files | grep -E '^(codemap|vm_profiler)/' | xargs awk '
    function folder(path) { sub("/[^/]*$", "", path); return path }
    FILENAME ~ /layers.bzl$/ { if (split($0, words, "\"") == 3) rank[words[2]] = FNR; next }
    FNR == 1 && !(folder(FILENAME) in rank) { print FILENAME ": its folder has no layer"; bad = 1 }
    /^#include "/ {
      split($0, words, "\"")
      if (!(folder(words[2]) in rank) || rank[folder(words[2])] > rank[folder(FILENAME)]) {
        print FILENAME ":" FNR ": " words[2] " is not in an earlier layer"
        bad = 1
      }
    }
    END { exit bad }' tools/bazel/layers.bzl
}

# These folders must work on any process, so they ask a Target and not the system.
lint_any_process() {
  ! cxx_files | grep -E '^vm_profiler/(walk|images|discover|profile|export|session)/' |
    xargs grep -nE 'getpid|ThisProcessId|dl_iterate_phdr|getauxval|/proc/self'
}

# Usage: tidy FLAG... <FILES
# Headers are checked through the files that include them. Clang takes libstdc++ 12's own
# stable_sort for a use of a deprecated function.
tidy() {
  local flags=(-std=c++20 -I. -DASMJIT_STATIC -Wno-deprecated-declarations "$@") precompiled status=0
  precompiled=$(mktemp)
  "${clang_for_tidy:?}" "${flags[@]}" -fpch-instantiate-templates \
    -x c++-header tools/dev/precompiled.h -o "$precompiled" </dev/null &&
    xargs -P "$(nproc)" -I {} "${clang_tidy:?}" --quiet {} -- "${flags[@]}" \
      -fno-caret-diagnostics -include-pch "$precompiled" || status=1
  rm -f "$precompiled"
  return $status
}

# Each Rust file is a whole program.
lint_rust() {
  local work status=0
  work=$(mktemp -d)
  files_matching '*.rs' | xargs rustfmt --check --edition 2021 --config use_small_heuristics=Max &&
    files_matching '*.rs' |
    xargs -n 1 clippy-driver --edition 2021 -D warnings --emit=metadata --out-dir "$work" || status=1
  rm -rf "$work"
  return $status
}

run_lint() {
  local failed=() vm_headers=(-include tools/dev/without_llvm_json.h) directory
  local jdk=/usr/lib/jvm/default-java/include
  for directory in "$(node -p 'path.resolve(process.execPath, "../../include/node")')" \
    /usr/include/luajit-2.1 "$(llvm-config --includedir)" "$jdk" "$jdk/linux"; do
    vm_headers+=(-isystem "$directory")
  done
  cxx_files | xargs clang-format-19 --dry-run --Werror || failed+=(clang-format)
  bazel_files | xargs "${buildifier:?}" -mode=check -lint=warn || failed+=(buildifier)
  files_matching dev .ci/run '*.sh' | xargs shellcheck --external-sources || failed+=(shellcheck)
  files_matching '*.py' | xargs ruff check --quiet --no-cache || failed+=(ruff)
  lint_javascript || failed+=(eslint/tsc)
  lint_rust || failed+=(rustfmt/clippy)
  lint_layers || failed+=("order of the layers")
  lint_any_process || failed+=("use of this process")
  lint_cpu_tests || failed+=("tests of the CPU")
  files_matching '*.c' | xargs -P "$(nproc)" -I {} "${clang_tidy:?}" --quiet {} -- -std=c99 -I. \
    -isystem "$jdk" -isystem "$jdk/linux" || failed+=(clang-tidy)
  files_matching '*.cc' ':!*aarch64.cc' ':!*_test.cc' |
    tidy --target=x86_64-linux-gnu "${vm_headers[@]}" || failed+=(clang-tidy)
  files_matching '*_test.cc' |
    tidy --target=x86_64-linux-gnu "${vm_headers[@]}" -DFOR_TESTS || failed+=(clang-tidy)
  files_matching '*aarch64.cc' | tidy --target=aarch64-linux-gnu || failed+=(clang-tidy)
  if [[ ${#failed[@]} -gt 0 ]]; then
    say "lint failed: ${failed[*]}"
    return 1
  fi
  say "lint passed"
}
