#!/usr/bin/env bash
checkout=$(dirname "$(realpath README.md)")
source tests/consumers/common.sh
work=$PWD

# The working tree as one commit, so that uncommitted changes are tested too.
mkdir origin embedder
cp -r "$checkout"/{BUILD.bazel,WORKSPACE,codemap,third_party,tools,vm_profiler} origin
git -C origin init -q
git -C origin add -A
git -C origin -c user.name=test -c user.email=test@example.com commit -qm test

cp "$checkout"/{.bazelversion,docs/embedding_example.cc} embedder
cd embedder
cat >WORKSPACE <<EOF
load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")

git_repository(
    name = "vm_profiler",
    commit = "$(git -C ../origin rev-parse HEAD)",
    remote = "file://$work/origin",
)
EOF
cat >BUILD.bazel <<'EOF'
cc_binary(
    name = "embedder",
    srcs = ["embedding_example.cc"],
    copts = ["-std=c++20"],
    linkopts = ["-lasmjit"],
    deps = ["@vm_profiler//codemap/asmjit", "@vm_profiler//vm_profiler"],
)
EOF
grep -E '^common' "$checkout/.bazelrc" | sed "s|%workspace%|$checkout|" >.bazelrc

# shellcheck source=tools/dev/setup.sh
source "$checkout/tools/dev/setup.sh"
need_bazel
bazel_command+=(--batch "--output_base=$work/output")
run_bazel build //:embedder
expect_example_works bazel-bin/embedder
