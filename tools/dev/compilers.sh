# shellcheck shell=bash
# Builds the shared library with each supported compiler but the system's, and runs an embedder on it.

gcc_versions=(13 14 15 16)

# Usage: need_gcc VERSION
# conda-forge's GCC sees only a sysroot of its own, with glibc 2.34. That tests an older C library
# too, so the wrapper adds the system's directories after it, for the third-party libraries alone.
need_gcc() {
  local prefix=${tool_directory:?}/gxx-$1 cpu name
  if [[ ! -x $prefix/bin/gcc ]] && ! conda_create "$prefix" "gxx=$1" sysroot_linux-64=2.34; then
    say "GCC $1 is missing. Install micromamba."
    exit 1
  fi
  cpu=$(gcc -print-multiarch)
  mkdir -p "$prefix/system"
  for name in dw.so elf.so iberty.a z.so Zydis.so; do
    ln -sf "$(gcc -print-file-name="lib$name")" "$prefix/system"
  done
  cat >"$prefix/system/gcc" <<EOF
#!/bin/sh
exec "$prefix/bin/gcc" "\$@" -idirafter /usr/include -idirafter /usr/include/$cpu \\
  -L"$prefix/system" -Wl,-rpath,"$prefix/lib",-rpath-link,"$prefix/lib:/usr/lib/$cpu"
EOF
  chmod +x "$prefix/system/gcc"
}

need_compilers() {
  local version
  need_packages clang-19
  for version in "${gcc_versions[@]}"; do need_gcc "$version"; done
}

# Usage: check_compiler NAME COMPILER [BAZEL FLAG]...
# Each compiler keeps an output base of its own, so that a second run compiles only what changed.
check_compiler() {
  local work=$tool_directory/compilers/$1 compiler=$2
  local bazel_command=("${bazel_command[@]}" --batch "--output_base=$work/output")
  mkdir -p "$work"
  rm -f "$work/embedder"
  run_bazel build "--repo_env=CC=$compiler" "--symlink_prefix=$work/" --keep_going "${@:3}" \
    //packaging:libvm_profiler.so.0 //vm_profiler/malloc_hooks &&
    "$compiler" -std=c99 -O2 -I. tests/consumers/c/embedder.c -o "$work/embedder" \
      -L"$work/bin/packaging" -l:libvm_profiler.so.0 -Wl,-rpath,"$work/bin/packaging" &&
    expect_embedder_works "$work/embedder"
}

# Usage: expect_embedder_works COMMAND...
expect_embedder_works() {
  local profile
  profile=$("$@") &&
    grep -E '^_start;.*;main;.*run \[interpreted\];spin \[optimized\];step \[inlined\] ' <<<"$profile"
}

# Usage: check_gcc VERSION
# Only the newest is optimized, since that doubles the build. The embedder then runs once more, on
# the loader and the C library of the sysroot.
check_gcc() {
  local prefix=$tool_directory/gxx-$1 flags=() sysroot
  [[ $1 == "${gcc_versions[-1]}" ]] || flags=(--copt=-O0 --copt=-U_FORTIFY_SOURCE)
  sysroot=$("$prefix/bin/gcc" -print-sysroot)
  check_compiler "gcc-$1" "$prefix/system/gcc" "${flags[@]}" &&
    expect_embedder_works "$sysroot/lib64/ld-linux-x86-64.so.2" \
      --library-path "$sysroot/lib64:$prefix/lib:/usr/lib/$(gcc -print-multiarch)" \
      "$tool_directory/compilers/gcc-$1/embedder"
}

run_with_each_compiler() {
  local version failed=()
  for version in "${gcc_versions[@]}"; do check_gcc "$version" || failed+=("GCC $version"); done
  # The offline config passes a parameter that only GCC uses.
  check_compiler clang-19 clang-19 --copt=-Qunused-arguments || failed+=("Clang 19")
  [[ ${#failed[@]} -gt 0 ]] || return 0
  say "failed with: ${failed[*]}"
  return 1
}
