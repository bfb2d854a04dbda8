"""Stand-ins for the repositories that Bazel would otherwise download for its built-in rules."""

_CC_DEFS = "\n".join([
    "def {0}(**kwargs):\n    native.{0}(**kwargs)\n".format(name)
    for name in ["cc_binary", "cc_import", "cc_library", "cc_test", "cc_toolchain", "cc_toolchain_suite"]
])

_JAVA_DEFS = "\n".join([
    "def {0}(**kwargs):\n    native.{0}(**kwargs)\n".format(name)
    for name in ["java_binary", "java_import", "java_library", "java_runtime", "java_test", "java_toolchain"]
])

_JAVA_FILES = {
    "java/BUILD": "",
    "java/defs.bzl": _JAVA_DEFS,
    "java/repositories.bzl": """
def rules_java_dependencies():
    pass

def rules_java_toolchains():
    pass
""",
    "toolchains/BUILD": "",
    "toolchains/local_java_repository.bzl": "def local_java_repository(**kwargs):\n    pass\n",
}

_COVERAGE_BUILD = """
package(default_visibility = ["//visibility:public"])

filegroup(name = "coverage_report_generator", srcs = ["unsupported.sh"])

filegroup(name = "lcov_merger", srcs = ["unsupported.sh"])
"""

def _stub_impl(ctx):
    for path, content in ctx.attr.files.items():
        ctx.file(path, content)

_stub = repository_rule(implementation = _stub_impl, attrs = {"files": attr.string_dict()})

# buildifier: disable=unnamed-macro
def stub_repositories():
    """Declares the stand-ins. Call it from WORKSPACE."""
    _stub(name = "rules_cc", files = {"cc/BUILD": "", "cc/defs.bzl": _CC_DEFS})
    _stub(name = "rules_java", files = _JAVA_FILES)
    _stub(name = "rules_java_builtin", files = _JAVA_FILES)
    _stub(name = "remote_coverage_tools", files = {
        "BUILD": _COVERAGE_BUILD,
        "unsupported.sh": "#!/bin/sh\necho 'bazel coverage is not set up' >&2\nexit 1\n",
    })
