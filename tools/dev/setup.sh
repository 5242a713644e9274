# shellcheck shell=bash
# Finds or installs the compiler, the libraries, Bazel and the linters.

bazel_version=$(cat .bazelversion)
tool_directory=${XDG_CACHE_HOME:-$HOME/.cache}/vm_profiler
[[ :$PATH: == *:$tool_directory/bin:* ]] || PATH=$PATH:$tool_directory/bin
conda_prefix=$tool_directory/bazel-$bazel_version

say() { echo "dev: $*" >&2; }

as_root() {
  if [[ $EUID -eq 0 ]]; then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    say "sudo is missing. Run this as root, then try again: $*"
    exit 1
  fi
}

need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian, so install the equivalents of these yourself: $*"
    return
  fi
  local package missing=()
  for package in "$@"; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
      missing+=("$package")
    fi
  done
  [[ ${#missing[@]} -gt 0 ]] || return 0
  say "installing missing packages: ${missing[*]}"
  as_root apt-get update -qq >&2
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

is_debian_12() { grep -qs '^VERSION_CODENAME=bookworm$' /etc/os-release; }

# Prints a library's package name. Debian 13 added a suffix to those whose interface has a time_t.
with_t64() { if is_debian_12; then echo "$1"; else echo "$1t64"; fi; }

need_libraries() {
  local packages=(g++ libasmjit-dev libbenchmark-dev libcli11-dev libdw-dev libgmock-dev
    libgtest-dev libiberty-dev libprotozero-dev rapidjson-dev zlib1g-dev)
  if [[ $(uname -m) == aarch64 ]]; then packages+=(libcapstone-dev); else packages+=(libzydis-dev); fi
  # Debian's Boost versions conflict with each other, and any of them will do.
  [[ -e /usr/include/boost/lockfree/spsc_queue.hpp ]] || packages+=(libboost-dev)
  need_packages "${packages[@]}" "$@"
}

# Usage: conda_create PREFIX PACKAGE...
conda_create() {
  local installer
  installer=$(command -v micromamba || command -v mamba || command -v conda) || return 1
  say "installing ${*:2} in $1"
  mkdir -p "$tool_directory"
  "$installer" create -y -q -p "$1" --override-channels -c conda-forge "${@:2}" >&2
}

# Installs Bazel and buildifier from conda-forge, unless the tool named by $1 is there already.
need_conda_tool() {
  [[ ! -x $conda_prefix/bin/$1 ]] || return 0
  if ! conda_create "$conda_prefix" "bazel=$bazel_version" buildifier; then
    cat >&2 <<EOF
dev: Bazel ${bazel_version%%.*} and buildifier are not in Debian. Do one of these, then try again:
  - Install micromamba (https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html)
    or conda. This script then installs both tools in $conda_prefix.
  - Download bazel-$bazel_version-linux-$(uname -m) from
    https://github.com/bazelbuild/bazel/releases/tag/$bazel_version, make it executable and put it on
    PATH as 'bazel'. For ./dev lint, do the same with 'buildifier' from
    https://github.com/bazelbuild/buildtools/releases.
EOF
    exit 1
  fi
}

# conda's own wrapper splits arguments at spaces. Its Bazel finds its libraries only when it is
# unpacked in this very place.
use_conda_bazel() {
  bazel_command=(env "JAVA_HOME=$1/lib/jvm" "$1/bin/bazel-real" "--output_user_root=$1/share/bazel")
}

need_bazel() {
  if [[ $(bazel --version 2>/dev/null) == "bazel ${bazel_version%%.*}."* ]]; then
    bazel_command=(bazel)
    local prefix
    prefix=$(dirname "$(dirname "$(command -v bazel)")")
    if [[ -x $prefix/bin/bazel-real && -d $prefix/conda-meta ]]; then use_conda_bazel "$prefix"; fi
    return
  fi
  need_conda_tool bazel-real
  use_conda_bazel "$conda_prefix"
}

need_build_tools() {
  need_libraries bazel-rules-cc bazel-skylib
  need_bazel
}

# Debian 12's own Node.js is too old for the Firefox Profiler's loader.
need_node() {
  local prefix=$tool_directory/node-22 version
  if [[ -x $prefix/bin/node ]]; then PATH=$prefix/bin:$PATH; fi
  version=$(node -p 'parseInt(process.versions.node)' 2>/dev/null) || version=0
  if [[ $version -ge 20 ]] && command -v npm >/dev/null; then return; fi
  if ! conda_create "$prefix" nodejs=22; then
    say "Node.js 20 or later and npm are missing. Install them (https://nodejs.org), or micromamba."
    exit 1
  fi
  PATH=$prefix/bin:$PATH
}

# Usage: need_conda_program NAME PACKAGE PROGRAM
# Puts the package's program on PATH under that name, unless one is there.
need_conda_program() {
  local prefix=$tool_directory/${2/=/-}
  if command -v "$1" >/dev/null; then return; fi
  if [[ ! -x $prefix/bin/$3 ]] && ! conda_create "$prefix" "$2"; then
    say "$1 is missing. Put it on PATH, or install micromamba."
    exit 1
  fi
  mkdir -p "$tool_directory/bin"
  ln -sf "$prefix/bin/$3" "$tool_directory/bin/$1"
}

# The real VMs that the adapters are tested on, with their headers.
need_vms() {
  need_packages default-jdk-headless libluajit-5.1-dev llvm-dev luajit
  need_conda_program conda-node24 nodejs=24 node
}

# A second compiler and linker for their unwind data, the tools that read our outputs or build
# against the package, and real programs and allocators to profile.
need_test_tools() {
  need_packages chromium clang-19 cmake firefox-esr git golang-go \
    golang-github-google-pprof-dev heaptrack libjavascriptcoregtk-4.0-bin \
    libjemalloc2 "$(with_t64 libtcmalloc-minimal4)" linux-perf lld-19 llvm-runtime make php-cli \
    pkgconf python3 xz-utils
  need_packages gdb libc++-19-dev libc++abi-19-dev libclang-rt-19-dev libunwind-19-dev lldb-19 rustc
  need_node
  need_vms
  need_conda_program conda-python3.13 python=3.13 python3.13
  need_libgcc LIBGCC_14 14.2
}

# Usage: need_libgcc VARIABLE VERSION
# Exports the path of that version's shared library, unless the variable is set.
need_libgcc() {
  export "$1=${!1:-$tool_directory/libgcc-$2/lib/libgcc_s.so.1}"
  if [[ ! -e ${!1} ]] && ! conda_create "$tool_directory/libgcc-$2" "libgcc=$2"; then
    say "libgcc $2 is missing. Set $1 to its libgcc_s.so.1, or install micromamba."
    exit 1
  fi
}

need_benchmark_peers() {
  need_packages "$(with_t64 libgoogle-perftools4)" libunwind8 unzip
  need_conda_program conda-java25 openjdk=25 java
  need_conda_program samply samply=0.13 samply
  need_libgcc LIBGCC 16
}

# Debian 12's clang-tidy also checks the system's headers, which takes five times as long.
need_clang_tidy() {
  local prefix=$tool_directory/clang-tools-22
  clang_tidy=$(command -v clang-tidy-22) || clang_tidy=$prefix/bin/clang-tidy
  clang_for_tidy=$(command -v clang++-22) || clang_for_tidy=$prefix/bin/clang++-22
  if [[ ! -x $clang_tidy || ! -x $clang_for_tidy ]] &&
    ! conda_create "$prefix" clang-tools=22 clang-22; then
    say "clang-tidy-22 or clang-22 is missing. Install both (https://apt.llvm.org), or micromamba."
    exit 1
  fi
}

need_lint_tools() {
  need_build_tools
  # Each CPU's files are checked against its own system headers.
  local other_cpu=aarch64
  [[ $(uname -m) != aarch64 ]] || other_cpu=x86-64
  need_packages clang-format-19 "g++-$other_cpu-linux-gnu" git libcapstone-dev libzydis-dev \
    rust-clippy rustfmt shellcheck
  # The programs in tests/runtimes include these libraries' headers.
  need_packages libdnnl-dev libosmesa6-dev libpcre2-dev
  need_clang_tidy
  need_conda_program ruff ruff=0.16 ruff
  need_node
  need_vms
  source tools/dev/windows.sh
  need_windows_compiler
  if ! buildifier=$(command -v buildifier); then
    need_conda_tool buildifier
    buildifier=$conda_prefix/bin/buildifier
  fi
  export buildifier
}

run_bazel() {
  case ${1:-} in
    aquery | build | coverage | cquery | fetch | info | query | run | test)
      if [[ -d /usr/share/bazel/rules/cc ]]; then set -- "$1" --config=offline "${@:2}"; fi
      if [[ -n ${VMP_WERROR:-} ]]; then set -- "$1" --config=werror "${@:2}"; fi
      ;;
  esac
  "${bazel_command[@]}" "$@"
}
