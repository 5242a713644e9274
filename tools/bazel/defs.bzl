"""The C++ rules with the project's language level, warnings and link flags."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

_COPTS = ["-std=c++20", "-Wall", "-Wextra", "-Wconversion", "-Werror"]

# Designated initializers leave options at their defaults on purpose.
_COPTS_FOR_OPTIONS = ["-Wno-missing-field-initializers"]

CPUS = ["aarch64", "x86_64"]

# For target_compatible_with.
X86_64_ONLY = ["@platforms//cpu:x86_64"]

def sources(include, exclude = []):
    """Like glob, but a file whose name ends in a CPU's is there only for that CPU.

    Args:
      include: Patterns, as for glob.
      exclude: Likewise.

    Returns:
      A configurable list of files.
    """
    files = native.glob(include, exclude = exclude)
    by_cpu = {cpu: [file for file in files if file.rpartition(".")[0].endswith(cpu)] for cpu in CPUS}
    shared = [file for file in files if not any([file in own for own in by_cpu.values()])]
    return shared + select({"@platforms//cpu:" + cpu: own for cpu, own in by_cpu.items()})

def vmp_library(name, copts = [], **kwargs):
    cc_library(name = name, copts = _COPTS + _COPTS_FOR_OPTIONS + copts, **kwargs)

def vmp_binary(name, copts = [], **kwargs):
    cc_binary(name = name, copts = _COPTS + _COPTS_FOR_OPTIONS + copts, **kwargs)

def vmp_test(name, srcs = None, copts = [], deps = [], size = "medium", args_if_emulated = [], **kwargs):
    """A GoogleTest program, by default from NAME.cc.

    Test bodies are not optimized, which halves the build. Code that a test profiles belongs in a
    vmp_library, or asks for -O2 in copts.
    """
    cc_test(
        name = name,
        args = select({
            "//tools/bazel/cross:emulated": args_if_emulated,
            "//conditions:default": [],
        }),
        srcs = srcs or [name + ".cc"],
        copts = _COPTS + _COPTS_FOR_OPTIONS + ["-O0", "-U_FORTIFY_SOURCE"] + copts,
        deps = deps + ["//third_party:googletest"],
        size = size,
        visibility = ["//tests:__subpackages__"],
        **kwargs
    )
