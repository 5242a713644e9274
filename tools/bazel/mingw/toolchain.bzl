"""Debian's MinGW compiler for Windows on x86-64. ./dev adds the directories of the libraries."""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "ACTION_NAMES")
load("@bazel_tools//tools/cpp:cc_toolchain_config_lib.bzl", "artifact_name_pattern", "feature", "flag_group", "flag_set", "tool_path")

_PREFIX = "/usr/bin/x86_64-w64-mingw32-"

# tools/dev/lint.sh passes the same definitions.
_COMPILE_FLAGS = [
    "-O2",
    "-DNDEBUG",
    "-D_WIN32_WINNT=0x0A00",
    "-DWIN32_LEAN_AND_MEAN",
    # Wine's DbgHelp reads no later version.
    "-gdwarf-4",
    # A test that is not optimized has more sections than the plain object format can number.
    "-Wa,-mbig-obj",
]

# The programs and the DLL then need none of MinGW's own DLLs.
_LINK_FLAGS = ["-static"]

def _flags(name, actions, flags):
    return feature(
        name = name,
        enabled = True,
        flag_sets = [flag_set(actions = actions, flag_groups = [flag_group(flags = flags)])],
    )

def _mingw_config_impl(ctx):
    tools = {tool: tool for tool in ["ar", "ld", "nm", "objdump", "strip"]}
    tools.update({"cpp": "cpp-posix", "gcc": "g++-posix"})

    # Bazel rebuilds nothing for a change to a header in these, so they must not hold the project.
    libraries = ctx.var.get("WINDOWS_LIBRARIES", "/usr/lib")
    system_headers = ["/usr", libraries.removesuffix("/lib") + "/include"]

    # buildifier: disable=native-cc-common
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        artifact_name_patterns = [
            artifact_name_pattern(category_name = "executable", prefix = "", extension = ".exe"),
            artifact_name_pattern(category_name = "dynamic_library", prefix = "", extension = ".dll"),
        ],
        compiler = "mingw-gcc",
        cxx_builtin_include_directories = system_headers,
        features = [
            _flags("default_compile_flags", [ACTION_NAMES.c_compile, ACTION_NAMES.cpp_compile], _COMPILE_FLAGS),
            _flags("default_link_flags", [ACTION_NAMES.cpp_link_executable, ACTION_NAMES.cpp_link_dynamic_library], _LINK_FLAGS),
        ],
        target_cpu = "x64_windows",
        target_libc = "mingw",
        target_system_name = "x86_64-w64-mingw32",
        tool_paths = [tool_path(name = name, path = _PREFIX + tool) for name, tool in tools.items()],
        toolchain_identifier = "debian-mingw",
    )

mingw_config = rule(
    implementation = _mingw_config_impl,
    provides = [CcToolchainConfigInfo],  # buildifier: disable=native-cc-toolchain-config-info
)
