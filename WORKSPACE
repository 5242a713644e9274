workspace(name = "vm_profiler")

load("//tools/bazel:vms.bzl", "vms")
load("//tools/node:repository.bzl", "node_tools")

# Only the adapters need this.
vms(name = "vms")

# Only the tests need this. The libraries use no external repository but rules_cc.
node_tools(name = "node_tools")
