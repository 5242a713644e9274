#!/usr/bin/env bash
# Usage: in_root.sh ROOT COMMAND...
# Runs a command with the directory ROOT as its root file system, and a clean environment. The mounts
# and the processes are in namespaces of their own, so none of them outlives the command.
set -euo pipefail

if [[ $$ -ne 1 ]]; then exec unshare --mount --pid --fork --kill-child "$0" "$@"; fi

root=$1
shift
mount --bind "$root" "$root"
cd "$root"
mount -t proc proc proc
mount --rbind /dev dev
mount --rbind /sys sys

# The kernel refuses user namespaces after a chroot, and Bazel's sandbox and some tests need them.
pivot_root . mnt
hash -r
umount --lazy /mnt

# This shell stays as process 1, to reap orphans.
env -i HOME=/root LANG=C.UTF-8 PATH=/usr/local/bin:/usr/sbin:/usr/bin "$@"
