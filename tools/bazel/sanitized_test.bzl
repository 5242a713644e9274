"""Runs a test, rebuilt with all that it depends on under a sanitizer, as part of //...."""

def _sanitize_impl(settings, attr):
    flag = "-fsanitize=" + attr.sanitizer
    return {
        "//command_line_option:copt": settings["//command_line_option:copt"] + [flag],
        "//command_line_option:linkopt": settings["//command_line_option:linkopt"] + [flag],
    }

_OPTIONS = ["//command_line_option:copt", "//command_line_option:linkopt"]

_sanitize = transition(implementation = _sanitize_impl, inputs = _OPTIONS, outputs = _OPTIONS)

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
    runfiles = ctx.runfiles([program]).merge(test.default_runfiles)
    return [DefaultInfo(executable = launcher, runfiles = runfiles)]

sanitized_test = rule(
    implementation = _sanitized_test_impl,
    test = True,
    attrs = {
        "sanitizer": attr.string(mandatory = True, doc = "The value of -fsanitize."),
        "test": attr.label(mandatory = True, cfg = _sanitize),
    },
)
