"""Installs the npm packages that the tests and linters use, from the lock file."""

def _node_tools_impl(ctx):
    node = ctx.which("node")
    npm = ctx.which("npm")
    if not node or not npm:
        fail("the viewer tests need Node.js 20 or later and npm on PATH; ./dev test installs them")
    for name in ["package.json", "package-lock.json"]:
        ctx.file(name, ctx.read(Label("//tools/node:" + name)))
    result = ctx.execute([npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund"])
    if result.return_code != 0:
        fail("npm ci failed:\n" + result.stderr)
    ctx.symlink(node, "node")
    ctx.file("BUILD.bazel", 'exports_files(["node", "package-lock.json"])')

node_tools = repository_rule(implementation = _node_tools_impl)
