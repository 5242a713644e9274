"""Lets the package link the same objects in other ways than cc_library does."""

# buildifier: disable=native-cc-info
_CcInfo = CcInfo

def _objects_impl(ctx):
    objects = []
    left_out = [target.label for target in ctx.attr.without]
    for dep in ctx.attr.deps:
        for linker_input in dep[_CcInfo].linking_context.linker_inputs.to_list():
            package = linker_input.owner.package
            if linker_input.owner in left_out:
                continue
            if any([package == root or package.startswith(root + "/") for root in ctx.attr.under]):
                for library in linker_input.libraries:
                    objects += library.pic_objects or library.objects
    return [DefaultInfo(files = depset(objects))]

objects = rule(
    doc = "The object files of deps, and of what those depend on, from some packages.",
    implementation = _objects_impl,
    attrs = {
        "deps": attr.label_list(providers = [_CcInfo]),
        "under": attr.string_list(doc = "The packages, each with those beneath it."),
        "without": attr.label_list(doc = "Libraries whose own objects are left out."),
    },
)
