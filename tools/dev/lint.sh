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
# What only the Windows build compiles.
windows_files() {
  files_matching "$@" | grep -E '_windows[_.]|^(tests/windows|vm_profiler/(images/pe|[a-z]+/suspend))/'
}
linux_files() { files_matching "$@" | grep -vxFf <(windows_files "$@"); }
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
      node_modules/.bin/tsc --noEmit --allowJs --checkJs --strict --target es2022 --moduleResolution bundler --skipLibCheck \
        vm_profiler/export/page/*.js vm_profiler/adapters/*/*.cjs
  ) || status=1
  rm -rf "$work"
  return $status
}

# Other code picks a CPU's header or source file, and does not ask which CPU it has.
lint_cpu_tests() {
  ! cxx_files | grep -vE '(aarch64|x86_64)\.(cc|h)$|/(cpu|isa|this_frame)\.h$|^tests/windows/' |
    xargs grep -nE '__(x86_64|amd64|aarch64|arm64)__|_M_(X64|AMD64|ARM64)|cpu::kName *[!=]='
}

# Only the per-system files, and the header that picks the ABI, know which system they are on. Any
# other file that included a system's header would know too.
lint_system_tests() {
  local per_system='_(linux|posix|windows)[_.]|^codemap/cpu\.h$|^tests/windows/'
  ! cxx_files | grep -vE "$per_system" |
    xargs grep -nE '\b(_?_?WIN(32|64)_*|__MINGW(32|64)__|__CYGWIN__|__linux(__)?|__unix(__)?|__ELF__)\b' &&
    ! cxx_files | grep -vE "$per_system" | grep -vxFf <(windows_files '*.cc' '*.h') |
    xargs grep -nE '#include .*(<windows|_windows)\.h'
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
  ! cxx_files | grep -E '^vm_profiler/(walk|images|discover|profile|export|report|session)/' |
    xargs grep -nE 'getpid|ThisProcessId|dl_iterate_phdr|getauxval|/proc/self'
}

# clang-tidy cannot see a repeated include or an unused `using` in files that are joined.
lint_needless_lines() {
  local file name
  ! files_matching '*.cc' | while read -r file; do
    grep '^#include' "$file" | sort | uniq -d | sed "s,^,$file: repeats ,"
    sed -nE 's/^ *using [A-Za-z0-9_:]+::([A-Za-z0-9_]+);.*/\1/p' "$file" | while read -r name; do
      [[ $(grep -cw "$name" "$file") -gt 1 ]] || echo "$file: $name is not used"
    done
  done | grep .
}

# Usage: join_by_folder DIRECTORY <FILES
# Writes each folder's files as one, NAME.cc, with their paths in NAME.list. A program stays alone.
# The folders keep their places in the tree, and so their settings.
join_by_folder() {
  local file joined
  files_matching '*.clang-tidy' | xargs cp --parents -t "$1" || return 1
  while read -r file; do
    joined=$1/${file%/*}/joined
    if grep -qE '^(int main\(|BENCHMARK_MAIN)' "$file"; then joined=$1/${file%.cc}; fi
    mkdir -p "${joined%/*}"
    cat "$file" >>"$joined.cc" && echo "$file" >>"$joined.list" || return 1
  done
}

# Usage: tidy FLAG... <FILES
# Most of a file's time goes to its headers, so a folder is first checked as one file. Only if that
# fails are its files checked one by one, and that verdict counts: two of them may just share a
# private name. Headers are checked through the files that include them. Clang takes libstdc++ 12's
# own stable_sort for a use of a deprecated function.
tidy() {
  local flags=(-std=c++20 -I. -DASMJIT_STATIC -Wno-deprecated-declarations "$@") work status=0
  work=$(mktemp -d)
  join_by_folder "$work" || status=1
  "${clang_for_tidy:?}" "${flags[@]}" -fpch-instantiate-templates \
    -x c++-header tools/dev/precompiled.h -o "$work/precompiled" || status=1
  flags+=(-fno-caret-diagnostics -include-pch "$work/precompiled")
  # shellcheck disable=SC2016  # The dollar signs are the inner shell's.
  find "$work" -name '*.cc' -printf '%s %p\n' | sort -rn | cut -d ' ' -f 2- |
    xargs -P "$(nproc)" -I {} sh -c '"$@" >/dev/null 2>&1 || cat "${0%.cc}.list"' {} \
      "${clang_tidy:?}" --checks=-readability-duplicate-include {} -- "${flags[@]}" |
    xargs -P "$(nproc)" -I {} "$clang_tidy" --quiet {} -- "${flags[@]}" || status=1
  rm -rf "$work"
  return $status
}

# The definitions are those of tools/bazel/mingw/toolchain.bzl. msvc_headers.cc is left out, since
# its test writes the headers that it includes.
lint_windows_files() {
  local mingw=x86_64-w64-mingw32 library status=0
  library=$($mingw-g++-posix -print-file-name=include/c++)
  local target=("--target=$mingw" "--sysroot=/usr/$mingw" -D_WIN32_WINNT=0x0A00 -DWIN32_LEAN_AND_MEAN)
  windows_files '*.c' | xargs -I {} "${clang_tidy:?}" --quiet {} -- -std=c99 -I. "${target[@]}" \
    -DWORK=Work -DWORDS=1 || status=1
  windows_files '*.cc' ':!*/msvc_headers.cc' |
    tidy "${target[@]}" -nostdinc++ -isystem "$library" -isystem "$library/$mingw" \
      -isystem "${windows_root:?}/include" -DZYDIS_STATIC_BUILD -DZYCORE_STATIC_BUILD || status=1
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
  lint_needless_lines || failed+=("needless lines")
  lint_any_process || failed+=("use of this process")
  lint_cpu_tests || failed+=("tests of the CPU")
  lint_system_tests || failed+=("tests of the system")
  linux_files '*.c' | xargs -P "$(nproc)" -I {} "${clang_tidy:?}" --quiet {} -- -std=c99 -I. \
    -isystem "$jdk" -isystem "$jdk/linux" || failed+=(clang-tidy)
  linux_files '*.cc' ':!*aarch64.cc' ':!*_test.cc' |
    tidy --target=x86_64-linux-gnu "${vm_headers[@]}" || failed+=(clang-tidy)
  linux_files '*_test.cc' |
    tidy --target=x86_64-linux-gnu "${vm_headers[@]}" -DFOR_TESTS || failed+=(clang-tidy)
  files_matching '*aarch64.cc' | tidy --target=aarch64-linux-gnu || failed+=(clang-tidy)
  lint_windows_files || failed+=(clang-tidy)
  if [[ ${#failed[@]} -gt 0 ]]; then
    say "lint failed: ${failed[*]}"
    return 1
  fi
  say "lint passed"
}
