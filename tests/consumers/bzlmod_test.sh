#!/usr/bin/env bash
# Depends on the project as a module, under the Bazels in the conda prefixes that BAZEL_PREFIXES
# lists. No registry is asked, so every other module is a stand-in.
checkout=$(dirname "$(realpath README.md)")
cd "$checkout" || exit
source tools/dev/setup.sh
source tests/consumers/common.sh
work=$PWD

mkdir origin registry embedder
cp -r "$checkout"/{BUILD.bazel,MODULE.bazel,WORKSPACE,codemap,third_party,tools,vm_profiler} origin
cp -r "$checkout/tools/bazel/offline/modules" .
cp "$checkout/tests/consumers/code_map_user.cc" embedder
cd embedder
cat >MODULE.bazel <<'EOF'
bazel_dep(name = "rules_cc", version = "0.2.14")
bazel_dep(name = "vm_profiler")
local_path_override(module_name = "vm_profiler", path = "../origin")
EOF

# shellcheck disable=SC2016  # The backquotes are Markdown's.
public=$(sed -n 's/^| `\(\/\/[^`]*\)`.*/"@vm_profiler\1",/p' "$checkout/docs/api.md")
[[ $public == *:c_abi* ]]
cat >BUILD.bazel <<EOF
load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

cc_library(name = "all_public_targets", deps = [$public])

cc_binary(
    name = "code_map_user",
    srcs = ["code_map_user.cc"],
    copts = ["-std=c++20"],
    deps = ["@vm_profiler//codemap"],
)
EOF

# Overrides each module that Bazel itself depends on. Those with no stand-in are empty.
# A dependency with "repo_name = None" only raises a version, and overriding it would be an error.
override_modules_of() {
  local name
  for name in $(unzip -p "$1" embedded_tools/MODULE.bazel | grep -v 'repo_name = None' |
    grep -oP '^bazel_dep\(name = "\K[^"]+'); do
    mkdir -p "$work/modules/$name"
    echo "module(name = \"$name\")" >"$work/modules/$name/MODULE.bazel"
    echo "common --override_module=$name=$work/modules/$name"
  done
}

IFS=: read -ra prefixes <<<"${BAZEL_PREFIXES:?run ./dev conformance bzlmod}"
for prefix in "${prefixes[@]}"; do
  override_modules_of "$prefix/bin/bazel-real" >.bazelrc
  use_conda_bazel "$prefix"
  "${bazel_command[@]}" --batch "--output_base=$work/output-${prefix##*/}" build \
    "--registry=file://$work/registry" --lockfile_mode=off --check_direct_dependencies=off \
    --noenable_workspace --incompatible_autoload_externally= //:all_public_targets //:code_map_user
  bazel-bin/code_map_user >name
  expect_in name '^fib$'
done
