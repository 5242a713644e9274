"""Stands in for rules_cc under Bazel 8 and 9. Debian's is too old, and Bazel 9 has no C++ rules.

These rules know only the attributes that the public targets use, and run the g++ on PATH.
"""

_LibraryInfo = provider("What a library's users need.", fields = ["headers", "objects", "linkopts"])

def _compile(ctx):
    deps = [dep[_LibraryInfo] for dep in ctx.attr.deps]
    all_deps = deps + [dep[_LibraryInfo] for dep in ctx.attr.implementation_deps]
    inputs = depset(ctx.files.srcs + ctx.files.hdrs, transitive = [dep.headers for dep in all_deps])
    roots = {file.owner.workspace_root or ".": None for file in inputs.to_list()}
    objects = []
    for source in [file for file in ctx.files.srcs if file.extension == "cc"]:
        output = ctx.actions.declare_file("%s.objects/%s.o" % (ctx.label.name, source.basename))
        ctx.actions.run_shell(
            command = 'g++ "$@"',
            arguments = ctx.attr.copts + ["-iquote" + root for root in roots] +
                        ["-c", source.path, "-o", output.path],
            inputs = inputs,
            outputs = [output],
            use_default_shell_env = True,
        )
        objects.append(output)
    return _LibraryInfo(
        headers = depset(ctx.files.hdrs, transitive = [dep.headers for dep in deps]),
        objects = depset(objects, transitive = [dep.objects for dep in all_deps]),
        linkopts = depset(ctx.attr.linkopts, transitive = [dep.linkopts for dep in all_deps]),
    )

def _cc_library_impl(ctx):
    return [_compile(ctx)]

def _cc_binary_impl(ctx):
    code = _compile(ctx)
    program = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.run_shell(
        command = 'g++ "$@"',
        arguments = [ctx.actions.args().add("-o", program).add_all(code.objects).add_all(code.linkopts)],
        inputs = code.objects,
        outputs = [program],
        use_default_shell_env = True,
    )
    return [DefaultInfo(executable = program)]

_ATTRS = {
    "alwayslink": attr.bool(),
    "copts": attr.string_list(),
    "defines": attr.string_list(),
    "deps": attr.label_list(providers = [_LibraryInfo]),
    "hdrs": attr.label_list(allow_files = True),
    "implementation_deps": attr.label_list(providers = [_LibraryInfo]),
    "linkopts": attr.string_list(),
    "srcs": attr.label_list(allow_files = True),
}

cc_library = rule(implementation = _cc_library_impl, attrs = _ATTRS)
cc_binary = rule(implementation = _cc_binary_impl, attrs = _ATTRS, executable = True)
cc_test = rule(implementation = _cc_binary_impl, attrs = _ATTRS, test = True)
