"""Debian's cross compiler for AArch64. ./dev adds the directory of the libraries."""

load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")

_PREFIX = "/usr/bin/aarch64-linux-gnu-"

def debian_cross_config(name):
    cc_toolchain_config(
        name = name,
        abi_libc_version = "glibc",
        abi_version = "aapcs64",
        compile_flags = ["-fstack-protector"],
        compiler = "gcc",
        cpu = "aarch64",
        cxx_builtin_include_directories = ["/usr"],
        host_system_name = "local",
        link_libs = ["-lstdc++", "-lm"],
        opt_compile_flags = ["-O2", "-DNDEBUG", "-ffunction-sections"],
        opt_link_flags = ["-Wl,--gc-sections"],
        target_libc = "glibc",
        target_system_name = "aarch64-linux-gnu",
        tool_paths = {tool: _PREFIX + tool for tool in ["ar", "cpp", "dwp", "gcc", "gcov", "ld", "llvm-cov", "nm", "objcopy", "objdump", "strip"]},
        toolchain_identifier = "debian-aarch64",
    )
