"""Finds the headers of the VMs that are on this machine, for their adapters."""

# Node's program has its headers beside it. ./dev gives further versions the other names.
_NODE_PROGRAMS = ["node", "conda-node24", "conda-node26"]

_LIBRARY = """
cc_library(
    name = "{name}",
    hdrs = glob(["{name}/**"], exclude = ["{name}/openssl/**"], allow_empty = True),
    includes = {includes},
    linkopts = {linkopts},
    visibility = ["//visibility:public"],
)
"""

def _exists(ctx, path):
    ctx.watch(path)
    return ctx.path(path).exists

def _find_program(ctx, name):
    for directory in ctx.os.environ.get("PATH", "").split(":"):
        if directory.startswith("/") and _exists(ctx, directory + "/" + name):
            return ctx.path(directory + "/" + name)
    return None

def _v8_series(ctx, headers):
    numbers = {}
    for line in ctx.read(headers + "/v8-version.h").splitlines():
        words = line.split(" ")
        if len(words) == 3 and words[0] == "#define":
            numbers[words[1]] = words[2]
    return numbers["V8_MAJOR_VERSION"] + "." + numbers["V8_MINOR_VERSION"]

# jni.h includes a header for the system by its bare name.
def _includes(name):
    return [name, "jdk/linux"] if name == "jdk" else [name]

# Any JDK's headers will do, since JVMTI is the same in all of them.
def _find_jdk_headers(ctx):
    directories = ["/usr/lib/jvm/default-java/include"]
    javac = _find_program(ctx, "javac")
    if javac:
        directories.append(str(javac.realpath.dirname.dirname) + "/include")
    for directory in directories:
        if _exists(ctx, directory + "/jvmticmlr.h"):
            return directory
    return None

# Prefers the oldest LLVM that the adapter supports. `./dev conformance llvm` tests the others.
def _find_llvm_version(ctx):
    for version in range(14, 23):
        if _exists(ctx, "/usr/lib/llvm-%d/include/llvm/Pass.h" % version):
            return version
    return None

def _vms_impl(ctx):
    libraries = {}
    series = {}
    for name in _NODE_PROGRAMS:
        program = _find_program(ctx, name)
        result = ctx.execute([program, "-p", "process.execPath"]) if program else None
        if not result or result.return_code != 0:
            continue
        headers = str(ctx.path(result.stdout.strip()).dirname.dirname) + "/include/node"
        if _exists(ctx, headers + "/v8-version.h"):
            series[_v8_series(ctx, headers)] = headers
    for number, headers in series.items():
        ctx.symlink(headers, "v8-" + number)
        libraries["v8-" + number] = []

    has_luajit = _exists(ctx, "/usr/include/luajit-2.1/lua.hpp")
    if has_luajit:
        ctx.symlink("/usr/include/luajit-2.1", "luajit")
    libraries["luajit"] = []

    jdk_headers = _find_jdk_headers(ctx)
    if jdk_headers:
        ctx.symlink(jdk_headers, "jdk")
    libraries["jdk"] = []

    llvm_version = _find_llvm_version(ctx)
    if llvm_version:
        for directory in ["llvm", "llvm-c"]:
            ctx.symlink("/usr/lib/llvm-%d/include/%s" % (llvm_version, directory), "llvm/" + directory)
    libraries["llvm"] = ["-lLLVM-%d" % llvm_version] if llvm_version else []

    ctx.file("BUILD.bazel", "".join([_LIBRARY.format(name = name, includes = _includes(name), linkopts = linkopts) for name, linkopts in libraries.items()]))

    # The adapters know these VMs' x86-64 frames only.
    found = (series.keys(), has_luajit, jdk_headers != None) if ctx.os.arch in ["amd64", "x86_64"] else ([], False, False)
    ctx.file("found.bzl", "V8_SERIES = %r\nHAS_LUAJIT = %r\nHAS_JDK = %r\n" % found)

vms = repository_rule(implementation = _vms_impl, environ = ["PATH"])
