# shellcheck shell=bash
# Builds for Windows with MinGW, and runs the programs under Wine.

mingw=x86_64-w64-mingw32
windows_root=${tool_directory:?}/windows

# Usage: download_debian_sources DIRECTORY PACKAGE...
# Unpacks each source package in DIRECTORY/PACKAGE, through lists that are kept apart from the
# system's.
download_debian_sources() {
  local work=$1 release mirror package
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  apt-get indextargets | grep -q . || as_root apt-get update -qq
  # shellcheck disable=SC2016  # The parentheses are apt's.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' "Codename: $release" | sed -n 1p)
  mkdir -p "$work/lists/partial"
  echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $release main" \
    >"$work/list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/list" -o Dir::Etc::SourceParts=/dev/null
    -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update
  for package in "${@:2}"; do
    mkdir "$work/$package"
    (cd "$work" && "${apt[@]}" source --download-only "$package")
    tar -xf "$work/$package"_*.orig.tar.*z -C "$work/$package" --strip-components=1
  done
}

# Usage: build_windows_library NAME COMPILER [FLAG]... <SOURCES
# Compiles in the current directory, and puts the library in its lib/.
build_windows_library() {
  mkdir "$1.objects"
  (cd "$1.objects" && xargs -P "$(nproc)" -n 1 "$mingw-$2-posix" -c -w -DNDEBUG "${@:3}")
  "$mingw-ar" rcs "lib/lib$1.a" "$1.objects"/*.o
}

# Debian has no MinGW builds of asmjit, Zydis and GoogleTest, so they are built from its sources.
# The headers are the system's. They are linked from a directory of their own, since MinGW must not
# see the rest of /usr/include.
need_windows_libraries() {
  [[ ! -e $windows_root/lib ]] || return 0
  say "building Debian's asmjit, Zydis and GoogleTest for Windows in $windows_root"
  local work headers
  work=$(mktemp -d)
  mkdir -p "$work/lib" "$windows_root/include"
  for headers in asmjit boost CLI gmock gtest protozero rapidjson Zycore Zydis; do
    ln -sfn "/usr/include/$headers" "$windows_root/include/$headers"
  done
  (
    cd "$work" || exit
    download_debian_sources "$work" asmjit zydis
    # The register allocator and the assembler each take most of a second to parse asmjit's headers,
    # so each folder is compiled as one file.
    for folder in core x86; do
      find "$work/asmjit/src/asmjit/$folder" -name '*.cpp' -printf '#include "%p"\n' >"$folder.cc"
      echo "$work/$folder.cc"
    done | build_windows_library asmjit g++ -O1 -DASMJIT_STATIC -DASMJIT_NO_FOREIGN
    find "$work/zydis/src" -name '*.c' | build_windows_library Zydis gcc -O2 -DZYDIS_STATIC_BUILD \
      -DZYCORE_STATIC_BUILD -I"$work/zydis/include" -I"$work/zydis/src" -I"$windows_root/include"
    local google=/usr/src/googletest
    printf '%s\n' $google/googletest/src/gtest-all.cc $google/googlemock/src/gmock{-all,_main}.cc |
      build_windows_library googletest g++ -I$google/google{test,mock}{,/include}
  ) >&2
  mv "$work/lib" "$windows_root/lib"
  rm -rf "$work"
}

need_windows_compiler() {
  [[ $(uname -m) == x86_64 ]] || fail_usage "the Windows build needs an x86-64 machine"
  need_packages g++-mingw-w64-x86-64-posix libz-mingw-w64-dev lld-19 unzip xz-utils zip
  need_windows_libraries
  export windows_flags=(--config=windows "--copt=-isystem$windows_root/include"
    "--linkopt=-L$windows_root/lib" "--define=WINDOWS_LIBRARIES=$windows_root/lib")
}

# Sets windows_flags, for Bazel. All tests share one Wine prefix, since each is 700 MB. Its server is
# started here, or it would belong to the first test and be killed with that.
need_wine() {
  need_windows_compiler
  need_packages clang-19 wine wine64
  export WINEPREFIX=$windows_root/prefix WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml=
  if [[ ! -e $WINEPREFIX/ready ]]; then
    say "making a Wine prefix in $WINEPREFIX"
    wine wineboot --init >/dev/null 2>&1
    # A test that crashes must end, and not wait in Wine's debugger.
    wine reg delete 'HKLM\Software\Microsoft\Windows NT\CurrentVersion\AeDebug' /f >/dev/null 2>&1
    wineserver --wait
    touch "$WINEPREFIX/ready"
  fi
  wineserver --persistent >/dev/null 2>&1 || true # It fails if one is running.
  trap 'wineserver --kill' EXIT
  wine wineboot >/dev/null 2>&1
  windows_flags+=(--test_env=WINEPREFIX --test_env=WINEDEBUG --test_env=WINEDLLOVERRIDES
    "--test_env=WINDOWS_ROOT=$windows_root")
}
