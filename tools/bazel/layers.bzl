"""The order of the project's folders. Each may use only those that come before it.

Visibility holds Bazel's targets to this order, and `./dev lint` holds the includes to it.
"""

LAYERS = [
    "codemap/cpu",
    "codemap/abi",
    "codemap",
    "codemap/os",
    "codemap/internal",
    "codemap/eh_frame",
    "codemap/pdata",
    "codemap/machine",
    "codemap/infer",
    "codemap/asmjit",
    "vm_profiler",
    "vm_profiler/base",
    "vm_profiler/os",
    "vm_profiler/chain",
    "vm_profiler/link",
    "vm_profiler/walk",
    "vm_profiler/trace",
    "vm_profiler/target",
    "vm_profiler/images",
    "vm_profiler/images/elf",
    "vm_profiler/images/pe",
    "vm_profiler/discover",
    "vm_profiler/profile",
    "vm_profiler/export",
    "vm_profiler/report",
    "vm_profiler/sources",
    "vm_profiler/sources/signal",
    "vm_profiler/sources/suspend",
    "vm_profiler/sources/local",
    "vm_profiler/alloc",
    "vm_profiler/malloc_hooks",
    "vm_profiler/session",
    "vm_profiler/publish",
    "vm_profiler/backtrace",
    "vm_profiler/verify/stepper",
    "vm_profiler/verify",
    "vm_profiler/c_abi",
    "vm_profiler/adapters/inference",
    "vm_profiler/adapters/cpython",
    "vm_profiler/adapters/hotspot",
    "vm_profiler/adapters/llvm",
    "vm_profiler/adapters/luajit",
    "vm_profiler/adapters/v8",
    "vm_profiler/channel",
    "vm_profiler/agent",
    "vm_profiler/agent/jit_profiling",
    "vm_profiler/agent/record",
    "vm_profiler/agent/verify",
    "vm_profiler/outside/system",
    "vm_profiler/outside/code",
    "vm_profiler/outside",
    "vm_profiler/outside/suspend",
    "vm_profiler/cli",
]

def later_layers():
    """The visibility for the calling package.

    Returns:
      The packages that come after it, the tests, the packaging, and the package at the top of its
      tree. That one has the public targets, which link in the code behind their headers.
    """
    package = native.package_name()
    users = LAYERS[LAYERS.index(package) + 1:] + [package.split("/")[0], "packaging"]
    return ["//%s:__pkg__" % user for user in users] + ["//tests:__subpackages__"]
