# shellcheck shell=bash
# Installs and packs the tree that //packaging lays out.

built_tarball=bazel-bin/packaging/vm_profiler.tar

install_into() {
  if ! mkdir -p "$1" || [[ ! -w $1 ]]; then
    say "cannot write to $1"
    return 1
  fi
  run_bazel build //packaging
  tar -xf "$built_tarball" -C "$1" --strip-components=1 --no-same-owner --no-overwrite-dir
  say "installed in $1"
}

make_package() {
  run_bazel build //packaging
  local name
  name=$(tar -tf "$built_tarball" | sed -n '1s|/$||p')-linux-$(uname -m).tar.gz
  gzip -c "$built_tarball" >"$1/$name"
  echo "$1/$name"
}

make_windows_package() {
  source tools/dev/windows.sh
  need_windows_compiler
  run_bazel build "${windows_flags[@]:?}" //packaging:windows
  local built=bazel-bin/packaging/vm_profiler.zip name
  name=$(unzip -Z1 $built | sed -n '1s|/$||p')-windows-x86_64.zip
  install -m 644 $built "$1/$name"
  echo "$1/$name"
}
