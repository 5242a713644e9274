"""The C++ rules with the project's language level, warnings and link flags."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

# A user's compiler may know more warnings than ours, so -Werror is left to a config in .bazelrc.
_COPTS = ["-std=c++20", "-Wall", "-Wextra", "-Wconversion"]

# Designated initializers leave options at their defaults on purpose.
_COPTS_FOR_OPTIONS = ["-Wno-missing-field-initializers"]

CPUS = ["aarch64", "x86_64"]

def by_system(linux = [], windows = []):
    """Picks a list, such as a target's deps, by the system that is built for."""
    return select({"@platforms//os:windows": windows, "//conditions:default": linux})

# For target_compatible_with.
X86_64_ONLY = ["@platforms//cpu:x86_64"]
WINDOWS_ONLY = ["@platforms//os:windows"]

# The tags of a test that only `./dev test --all` runs, because it is slow or needs a program that
# the build does not.
BEYOND_CORE = ["beyond_core"]

# For code that the agent's signal handler runs. A stack protector reads through the thread pointer,
# which a runtime such as Go's has put to its own use.
NO_THREAD_POINTER = ["-fno-stack-protector"]

def _is_for(file, system, cpu):
    words = file.rpartition("/")[2].rpartition(".")[0].replace("x86_64", "x86-64").split("_")
    other_systems = ["linux", "posix"] if system == "windows" else ["windows"]
    other_cpus = [other.replace("_", "-") for other in CPUS if other != cpu]
    return not any([word in words for word in other_systems + other_cpus])

def sources(include, exclude = []):
    """Like glob, but a file whose name has a system's or a CPU's in it is there only for that one.

    Args:
      include: Patterns, as for glob.
      exclude: Likewise.

    Returns:
      A configurable list of files.
    """
    files = native.glob(include, exclude = exclude)
    platforms = {"@platforms//cpu:" + cpu: ("linux", cpu) for cpu in CPUS}
    platforms["//tools/bazel:windows_x86_64"] = ("windows", "x86_64")
    return select({
        condition: [file for file in files if _is_for(file, system, cpu)]
        for condition, (system, cpu) in platforms.items()
    })

def vmp_library(name, copts = [], **kwargs):
    cc_library(name = name, copts = _COPTS + _COPTS_FOR_OPTIONS + copts, **kwargs)

def vmp_binary(name, copts = [], **kwargs):
    cc_binary(name = name, copts = _COPTS + _COPTS_FOR_OPTIONS + copts, **kwargs)

def vmp_test(name, srcs = None, args = [], copts = [], deps = [], size = "medium", args_if_emulated = [], **kwargs):
    """A GoogleTest program, by default from NAME.cc.

    Test bodies are not optimized, which halves the build. Code that a test profiles belongs in a
    vmp_library, or asks for -O2 in copts. The program aborts if a thread breaks the lock order.
    """
    cc_test(
        name = name,
        args = args + select({
            "//tools/bazel/cross:emulated": args_if_emulated,
            "//conditions:default": [],
        }),
        srcs = srcs or [name + ".cc"],
        copts = _COPTS + _COPTS_FOR_OPTIONS + ["-O0", "-U_FORTIFY_SOURCE"] + copts,
        deps = deps + ["//tests/support:check_lock_order", "//third_party:googletest"],
        size = size,
        visibility = ["//tests:__subpackages__"],
        **kwargs
    )

def vmp_test_with_clang_cases(name, target_compatible_with = [], **kwargs):
    """A vmp_test whose cases that are named after Clang load a library built by that compiler.

    Those run as a second test, NAME_with_clang, so that the core suite needs only one compiler.

    Args:
      name: As for vmp_test.
      target_compatible_with: Applies to both tests.
      **kwargs: As for vmp_test.
    """
    vmp_test(
        name = name,
        args = ["--gtest_filter=-*Clang*"],
        target_compatible_with = target_compatible_with,
        **kwargs
    )

    # buildifier: disable=native-sh-test
    native.sh_test(
        name = name + "_with_clang",
        srcs = [name],
        args = ["--gtest_filter=*Clang*"],
        data = ["//tests/support:clang_plugin"],
        tags = BEYOND_CORE,
        target_compatible_with = target_compatible_with,
        visibility = ["//tests:__subpackages__"],
    )
