# shellcheck shell=bash
# Runs the matrices in tests/conformance, which are too slow for CI or need too much installed.

# Usage: run_conformance [NAME]...
# The matrix NAME is the target NAME_test, and need_for_NAME installs what it runs. aarch64, windows
# and compilers need other configurations of Bazel, and debian13 another system, so those run apart.
run_conformance() {
  local name targets=() known status=0
  mapfile -t known < <(compgen -A function need_for_ | sed 's/^need_for_//')
  [[ $# -gt 0 ]] || set -- "${known[@]}"
  for name in "$@"; do
    [[ " ${known[*]} " == *" $name "* ]] || fail_usage "no matrix '$name'; there are: ${known[*]}"
  done
  for name in "$@"; do
    "need_for_$name"
    if [[ $name == aarch64 ]]; then
      run_tests --arch aarch64 || status=1
    elif [[ $name == windows ]]; then
      run_tests --os windows //tests/conformance:windows_test --test_output=all || status=1
    elif [[ $name == compilers ]]; then
      run_with_each_compiler || status=1
    elif [[ $name == debian13 ]]; then
      run_on_debian13 || status=1
    else
      targets+=("//tests/conformance:${name}_test")
    fi
  done
  [[ ${#targets[@]} -eq 0 ]] ||
    run_bazel test --test_output=all --cache_test_results=no "${targets[@]}" || status=1
  return $status
}

need_for_aarch64() { source tools/dev/test.sh; }

need_for_bazel_consumer() { need_test_tools; }

# BAZEL_VERSIONS picks others than 9.0.
need_for_bzlmod() {
  local version prefix
  need_packages unzip
  export BAZEL_PREFIXES=
  for version in ${BAZEL_VERSIONS:-9.0}; do
    prefix=${tool_directory:?}/bazel-$version
    if [[ ! -x $prefix/bin/bazel-real ]] && ! conda_create "$prefix" "bazel=$version"; then
      say "cannot install Bazel $version. That takes micromamba."
      exit 1
    fi
    BAZEL_PREFIXES+=${BAZEL_PREFIXES:+:}$prefix
  done
}

need_for_compilers() {
  source tools/dev/compilers.sh
  need_compilers
}

need_for_debian13() {
  source tools/dev/debian13.sh
  need_debian13_root
}

need_for_interpreters() {
  need_test_tools
  need_packages lua-dkjson lua-markdown lua-penlight
  need_conda_program conda-python3.12 python=3.12 python3.12
  need_conda_program conda-python3.14 python=3.14 python3.14
  need_conda_program py-spy py-spy py-spy
}

need_for_libraries() { need_packages libllvm14 libpython3.11 libssl3 libsqlite3-0; }

# Usage: unpack_from_debian RELEASE DIRECTORY PACKAGE...
# Unpacks packages of any Debian release, through lists that are kept apart from the system's.
unpack_from_debian() {
  local work=$2 mirror
  # shellcheck disable=SC2016  # The parentheses are apt's.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' \
    "Codename: $(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" | head -1)
  mkdir -p "$work/lists/partial"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >"$work/list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/list" -o Dir::Etc::SourceParts=/dev/null
    -o "Dir::State::Lists=$work/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$work")
  say "unpacking ${*:3} in $work"
  (
    cd "$work" && "${apt[@]}" update && "${apt[@]}" download "${@:3}" &&
      printf '%s\n' ./*.deb | xargs -I {} dpkg-deb -x {} .
  ) >&2
}

# CPython's own tests. conda-forge's Python leaves them out, so they come from Debian 13.
need_for_cpython() {
  need_conda_program conda-python3.13 python=3.13 python3.13
  export CPYTHON_TESTS=${tool_directory:?}/cpython-tests/usr/lib/python3.13/test
  # The tests' runner and their support modules are in the second package.
  [[ -d $CPYTHON_TESTS ]] || unpack_from_debian trixie "$tool_directory/cpython-tests" \
    libpython3.13-testsuite libpython3.13-stdlib
}

# Neither Debian nor conda-forge has a current asmjit. To test one, build and install it yourself,
# and name its prefix in MORE_ASMJIT_PREFIXES. Colons separate several.
need_for_asmjit() {
  local release root
  export ASMJIT_PREFIXES=${MORE_ASMJIT_PREFIXES:-}
  [[ -n $ASMJIT_PREFIXES ]] || say "upstream asmjit is left out, as MORE_ASMJIT_PREFIXES is not set"
  for release in trixie bookworm; do
    root=$tool_directory/asmjit-$release
    [[ -d $root/usr/include/asmjit ]] || unpack_from_debian $release "$root" libasmjit-dev
    ASMJIT_PREFIXES=$root/usr${ASMJIT_PREFIXES:+:}$ASMJIT_PREFIXES
  done
}

# The system's own LLVM is tested by `./dev test --all`. LLVM_VERSIONS picks others than these.
need_for_llvm() {
  local version prefix
  export LLVM_PREFIXES=
  for version in ${LLVM_VERSIONS:-15 16 17 18 19 20 21 22}; do
    prefix=$tool_directory/llvmdev-$version
    if [[ ! -d $prefix/include/llvm ]] && ! conda_create "$prefix" "llvmdev=$version"; then
      say "LLVM $version is missing. Install micromamba."
      exit 1
    fi
    LLVM_PREFIXES+=${LLVM_PREFIXES:+:}$prefix
  done
}

# The JDK from conda-forge also brings the sources that javac is profiled on.
need_for_hotspot() {
  need_vms
  need_packages unzip
  need_conda_program conda-java25 openjdk=25 java
}

need_for_browsers() { need_packages chromium firefox-esr wabt; }

need_for_node() {
  need_node
  need_vms
  need_conda_program conda-node26 nodejs=26 node
}

need_for_runtimes() {
  need_test_tools
  need_packages erlang-base libdnnl-dev libmozjs-102-dev libosmesa6-dev \
    libpcre2-dev
  need_conda_program conda-dart dart-sdk=3 dart
  need_conda_program conda-deno deno=2 deno
  need_conda_program conda-dotnet dotnet-sdk=8 ../lib/dotnet/dotnet
  need_conda_program conda-julia julia=1.12 julia
  need_conda_program conda-ruby ruby=4 ruby
}

need_for_samply() {
  need_packages linux-perf
  need_node
  need_conda_program samply samply=0.13 samply
}

need_for_sanitizers() { need_test_tools; }

# CPython and Node for Windows, which MSVC built.
need_for_windows() {
  source tools/dev/test.sh
  export WINDOWS_PROGRAMS=$tool_directory/windows-programs
  [[ -e $WINDOWS_PROGRAMS/node.exe ]] ||
    CONDA_SUBDIR=win-64 conda_create "$WINDOWS_PROGRAMS" python=3.12 nodejs=20 || {
    say "cannot install CPython and Node for Windows. That takes micromamba."
    exit 1
  }
  rm -f "$WINDOWS_PROGRAMS"/*.pdb # Wine 8's DbgHelp crashes as it closes these.
}
