workspace(name = "vm_profiler")

load("//tools/node:repository.bzl", "node_tools")

# Only the tests need this. The libraries use no external repository but rules_cc.
node_tools(name = "node_tools")
