"""Stand-ins for the repositories that Bazel would otherwise download for its built-in rules."""

_COVERAGE_BUILD = """
package(default_visibility = ["//visibility:public"])

filegroup(name = "coverage_report_generator", srcs = ["unsupported.sh"])

filegroup(name = "lcov_merger", srcs = ["unsupported.sh"])
"""

def _stub_impl(ctx):
    for path, content in ctx.attr.files.items():
        ctx.file(path, content)

_stub = repository_rule(implementation = _stub_impl, attrs = {"files": attr.string_dict()})

def _native_rules(name, package, rules):
    defs = ["def {0}(**kwargs):\n    native.{0}(**kwargs)\n".format(rule) for rule in rules]
    _stub(name = name, files = {package + "/BUILD": "", package + "/defs.bzl": "\n".join(defs)})

# buildifier: disable=unnamed-macro
def stub_repositories():
    """Declares the stand-ins. Call it from WORKSPACE."""
    _native_rules("rules_cc", "cc", ["cc_binary", "cc_import", "cc_library", "cc_toolchain", "cc_toolchain_suite"])
    _native_rules("rules_java", "java", ["java_binary", "java_import", "java_library", "java_runtime", "java_toolchain"])
    _native_rules("rules_python", "python", ["py_binary", "py_library", "py_test"])
    _stub(name = "bazel_skylib", files = {
        "BUILD": "",
        "bzl_library.bzl": "def bzl_library(**kwargs):\n    pass\n",
    })
    _stub(name = "remote_coverage_tools", files = {
        "BUILD": _COVERAGE_BUILD,
        "unsupported.sh": "#!/bin/sh\necho 'bazel coverage is not set up' >&2\nexit 1\n",
    })
