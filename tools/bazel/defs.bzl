"""The C++ rules with the project's language level, warnings and link flags."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

_COPTS = ["-std=c++20", "-Wall", "-Wextra", "-Wconversion", "-Werror"]

# Designated initializers leave options at their defaults on purpose.
_COPTS_FOR_OPTIONS = ["-Wno-missing-field-initializers"]

def vmp_library(name, copts = [], **kwargs):
    cc_library(name = name, copts = _COPTS + _COPTS_FOR_OPTIONS + copts, **kwargs)

def vmp_binary(name, copts = [], **kwargs):
    cc_binary(name = name, copts = _COPTS + _COPTS_FOR_OPTIONS + copts, **kwargs)

def vmp_test(name, srcs = None, copts = [], deps = [], size = "medium", **kwargs):
    """A GoogleTest program, by default from NAME.cc.

    Test bodies are not optimized, which halves the build. Code that a test profiles belongs in a
    vmp_library, or asks for -O2 in copts.
    """
    cc_test(
        name = name,
        srcs = srcs or [name + ".cc"],
        copts = _COPTS + _COPTS_FOR_OPTIONS + ["-O0", "-U_FORTIFY_SOURCE"] + copts,
        deps = deps + ["//third_party:googletest"],
        size = size,
        visibility = ["//tests:__subpackages__"],
        **kwargs
    )
