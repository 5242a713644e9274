# shellcheck shell=bash
# Builds for AArch64 on another CPU.

# Debian's builds of the libraries are unpacked, not installed: that would add an architecture to
# the system's package manager, and some of the packages conflict with their native ones.
need_arm_libraries() {
  local work package
  arm_libraries=${tool_directory:?}/arm64/lib
  [[ ! -e $arm_libraries/libiberty.a ]] || return 0
  say "unpacking Debian's arm64 libraries in $arm_libraries"
  work=$(mktemp -d)
  mkdir -p "$work"/{lists,cache/archives}/partial "$work/lib" "$tool_directory/arm64"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64
    -o "Dir::State::Lists=$work/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$work/cache"
    -o "APT::Sandbox::User=$(id -un)")
  (
    cd "$work" || exit
    "${apt[@]}" update
    "${apt[@]}" download libasmjit-dev libbz2-1.0 libcapstone-dev "$(with_t64 libdw1)" \
      "$(with_t64 libelf1)" libgmock-dev libgtest-dev libiberty-dev liblzma5 libzstd1 zlib1g
    for package in *.deb; do dpkg -x "$package" root; done
    find root -regex '.*/lib/aarch64-linux-gnu/[^/]*' \
      \( -name '*.a' -o -name '*.so.[0-9]' -o -name '*.so.1.0' \) -exec cp -L -t lib {} +
    for package in dw elf z; do ln -s "lib$package.so.1" "lib/lib$package.so"; done
  ) >&2
  rm -rf "$arm_libraries"
  mv "$work/lib" "$arm_libraries"
  rm -rf "$work"
}

# Sets cross_flags, for Bazel.
need_cross_tools() {
  need_packages clang-19 g++-aarch64-linux-gnu libcapstone-dev lld-19 qemu-user
  need_arm_libraries
  export cross_flags=(--config=aarch64 "--linkopt=-L$arm_libraries"
    "--linkopt=-Wl,--disable-new-dtags,-rpath,$arm_libraries")
}
