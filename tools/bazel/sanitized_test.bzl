"""Runs a test, rebuilt with all that it depends on under a sanitizer, as part of //...."""

_COPT = "//command_line_option:copt"
_LINKOPT = "//command_line_option:linkopt"
_PER_FILE_COPT = "//command_line_option:per_file_copt"
_OPTIONS = [_COPT, _LINKOPT]

# Optimizing, and checking GoogleTest's macros for undefined behaviour, would double the build.
_FOR_A_QUICK_BUILD = [".*@-O0,-U_FORTIFY_SOURCE", "_test\\.cc@-g0,-fno-sanitize=undefined"]

def _sanitize_impl(settings, attr):
    flag = "-fsanitize=" + attr.sanitizer
    return {
        _COPT: settings[_COPT] + [flag],
        _LINKOPT: settings[_LINKOPT] + [flag],
        _PER_FILE_COPT: _FOR_A_QUICK_BUILD,
    }

_sanitize = transition(implementation = _sanitize_impl, inputs = _OPTIONS, outputs = _OPTIONS + [_PER_FILE_COPT])

# GCC 12's sanitizers cannot lay out their shadow memory under recent kernels' address
# randomization, so the launcher turns it off where the system allows that.
_LAUNCHER = """#!/bin/sh
export TSAN_OPTIONS=halt_on_error=1 UBSAN_OPTIONS=halt_on_error=1
if setarch -R true 2>/dev/null; then exec setarch -R {test} "$@"; fi
exec {test} "$@"
"""

def _sanitized_test_impl(ctx):
    test = ctx.attr.test[0][DefaultInfo]
    program = test.files_to_run.executable
    launcher = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(launcher, _LAUNCHER.format(test = program.short_path), is_executable = True)
    runfiles = ctx.runfiles([program] + ctx.files.data).merge(test.default_runfiles)
    return [DefaultInfo(executable = launcher, runfiles = runfiles)]

sanitized_test = rule(
    implementation = _sanitized_test_impl,
    test = True,
    attrs = {
        "data": attr.label_list(doc = "Files that it needs, beyond the test's own."),
        "sanitizer": attr.string(mandatory = True, doc = "The value of -fsanitize."),
        "test": attr.label(mandatory = True, cfg = _sanitize),
    },
)
