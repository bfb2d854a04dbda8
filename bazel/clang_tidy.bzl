"""clang-tidy as an aspect, so that Bazel caches each target's result: `bazel build --config=lint`."""

load(":cc.bzl", "UnitInfo")

# The output is shown only on failure; otherwise it is just a count of suppressed warnings.
_COMMAND = 'log=$1; shift; "$@" > "$log" 2>&1 || { cat "$log" >&2; exit 1; }'

def _files_to_check(rule):
    files = list(getattr(rule.files, "hdrs", []))
    for src in rule.attr.srcs:
        files += src[UnitInfo].sources if UnitInfo in src else src.files.to_list()
    return [file for file in files if file.is_source]

def _compiler_flags(rule, context):
    # Other warnings are the real compiler's business, but only clang knows what mutexes guard.
    flags = ["-xc++", "-std=c++20", "-Wno-everything", "-Wthread-safety"]
    flags += ["-D" + define for define in context.defines.to_list() + rule.attr.local_defines]
    flags += [flag for flag in rule.attr.copts if flag.startswith(("-D", "-I", "-m"))]
    flags += ["-I" + path for path in context.includes.to_list()]
    flags += ["-iquote" + path for path in context.quote_includes.to_list()]
    flags += ["-isystem" + path for path in context.system_includes.to_list()]
    return flags

def _clang_tidy_impl(target, ctx):
    if ctx.rule.kind not in ("cc_binary", "cc_library", "cc_test"):
        return []
    files = _files_to_check(ctx.rule)
    if not files:
        return []

    # Included rather than concatenated, since clang-tidy's messages ignore #line.
    unit = ctx.actions.declare_file(target.label.name + ".tidy.cc")
    ctx.actions.write(unit, "".join(['#include "%s"\n' % file.path for file in files]))
    log = ctx.actions.declare_file(target.label.name + ".tidy.log")
    context = target[CcInfo].compilation_context
    tool = ctx.file._clang_tidy
    options = ["--quiet", "--config-file=" + ctx.file._config.path, unit.path, "--"]
    ctx.actions.run_shell(
        inputs = depset(files + [unit, tool, ctx.file._config], transitive = [context.headers]),
        outputs = [log],
        command = _COMMAND,
        arguments = [log.path, tool.path] + options + _compiler_flags(ctx.rule, context),
        mnemonic = "ClangTidy",
        progress_message = "Linting %s" % target.label,
        use_default_shell_env = True,
    )
    return [OutputGroupInfo(clang_tidy = depset([log]))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {
        "_clang_tidy": attr.label(default = "@system//:clang_tidy", allow_single_file = True),
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
    },
)
