"""clang-tidy as an aspect, so that Bazel caches each file's result: `bazel build --config=lint`."""

# The output is shown only on failure; otherwise it is just a count of suppressed warnings.
_COMMAND = 'log=$1; shift; "$@" > "$log" 2>&1 || { cat "$log" >&2; exit 1; }'

def _files_to_check(rule):
    """Returns the rule's sources, and those of its headers that no source of that name covers."""
    files = [
        file
        for file in getattr(rule.files, "srcs", []) + getattr(rule.files, "hdrs", [])
        if file.is_source
    ]
    sources = [file for file in files if file.extension == "cc"]
    covered = [file.path[:-len("cc")] + "h" for file in sources]
    return sources + [file for file in files if file.extension == "h" and file.path not in covered]

def _compiler_flags(rule, context):
    # No -W flags: warnings are the real compiler's business.
    flags = ["-xc++", "-std=c++20", "-w"]
    flags += ["-D" + define for define in context.defines.to_list() + rule.attr.local_defines]
    flags += [flag for flag in rule.attr.copts if flag.startswith(("-D", "-I", "-m"))]
    flags += ["-I" + path for path in context.includes.to_list()]
    flags += ["-iquote" + path for path in context.quote_includes.to_list()]
    flags += ["-isystem" + path for path in context.system_includes.to_list()]
    return flags

def _clang_tidy_impl(target, ctx):
    if ctx.rule.kind not in ("cc_binary", "cc_library", "cc_test"):
        return []
    context = target[CcInfo].compilation_context
    flags = _compiler_flags(ctx.rule, context)
    tool = ctx.file._clang_tidy
    logs = []
    for file in _files_to_check(ctx.rule):
        log = ctx.actions.declare_file("{}.tidy/{}.log".format(target.label.name, file.short_path))
        options = ["--quiet", "--config-file=" + ctx.file._config.path]
        ctx.actions.run_shell(
            inputs = depset([file, tool, ctx.file._config], transitive = [context.headers]),
            outputs = [log],
            command = _COMMAND,
            arguments = [log.path, tool.path] + options + [file.path, "--"] + flags,
            mnemonic = "ClangTidy",
            progress_message = "Linting " + file.short_path,
            use_default_shell_env = True,
        )
        logs.append(log)
    return [OutputGroupInfo(clang_tidy = depset(logs))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {
        "_clang_tidy": attr.label(default = "@system//:clang_tidy", allow_single_file = True),
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
    },
)
