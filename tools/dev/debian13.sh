# shellcheck shell=bash
# Tries the README's commands on a minimal Debian 13, where ./dev has to install all that they need.

# The root is kept, so that a second run compiles only what has changed.
debian13_root=${tool_directory:?}/debian-13

need_debian13_root() {
  local mirror installer
  if ! installer=$(command -v micromamba); then
    say "micromamba is missing. The Debian 13 root gets its Bazel through a copy of it."
    exit 1
  fi
  if [[ ! -d $debian13_root ]]; then
    need_packages debootstrap
    # shellcheck disable=SC2016  # The parentheses are apt's.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' "Label: Debian" | sed -n 1p)
    say "installing Debian 13 in $debian13_root"
    as_root rm -rf "$debian13_root.partial"
    as_root debootstrap --variant=minbase --include=ca-certificates trixie \
      "$debian13_root.partial" ${mirror:+"$mirror"} >&2
    as_root mv "$debian13_root.partial" "$debian13_root"
  fi
  as_root install "$installer" "$debian13_root/usr/local/bin/micromamba"
  # The root reaches the network in the way that this machine does.
  as_root cp -L --parents /etc/{hosts,resolv.conf,ssl/certs/ca-certificates.crt} "$debian13_root"
}

in_debian13() { as_root tools/dev/in_root.sh "$debian13_root" "$@"; }

# Copies the working tree, so that uncommitted changes are tested too.
copy_checkout_to_debian13() {
  in_debian13 sh -c 'rm -rf /checkout && mkdir /checkout' &&
    git ls-files -z --cached --others --exclude-standard |
    tar -c --null --ignore-failed-read -T - | in_debian13 tar -x --no-same-owner -C /checkout
}

run_on_debian13() {
  copy_checkout_to_debian13 &&
    in_debian13 /checkout/dev demo &&
    in_debian13 grep -q ';main;.*\[interpreted\].*\[optimized\]' /checkout/demo.folded &&
    in_debian13 /checkout/dev test --keep_going
}
