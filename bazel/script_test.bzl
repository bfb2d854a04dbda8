"""A test that is a Python script. py_test would need rules that the stand-ins lack."""

_LAUNCHER = """#!/bin/sh
export PYTHONPATH="$PWD/tests/lab:$PWD/tests/nic" PYTHONDONTWRITEBYTECODE=1 GTEST_FILTER="${{GTEST_FILTER:-{}}}"
exec /usr/bin/python3 {}
"""

def _script_test_impl(ctx):
    executable = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.write(executable, _LAUNCHER.format(ctx.attr.cases, ctx.file.src.short_path), is_executable = True)
    return [DefaultInfo(executable = executable, runfiles = ctx.runfiles([ctx.file.src, ctx.file._report] + ctx.files.data))]

script_test = rule(
    implementation = _script_test_impl,
    attrs = {
        "cases": attr.string(default = "*", doc = "Those that run on the host, as googletest filters them."),
        "data": attr.label_list(allow_files = True),
        "src": attr.label(allow_single_file = True, mandatory = True),
        "_report": attr.label(default = "//tests/lab:report.py", allow_single_file = True),
    },
    test = True,
)
