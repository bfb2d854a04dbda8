"""cc_library, cc_binary and cc_test that compile a target's sources as one translation unit.

Most of a file's time goes to its headers and their templates, so this builds about three times as
fast. In return, the names in a target's unnamed namespaces must differ from file to file.
"""

UnitInfo = provider("The sources of a translation unit.", fields = ["sources"])

# The sources are copied rather than included. As headers they would be inputs of everything that
# depends on the target, and a change to one would miss the cache for all of that.
_CONCATENATE = 'out=$1; shift; for file; do echo "#line 1 \\"$file\\""; cat "$file"; done > "$out"'

def _unit_impl(ctx):
    unit = ctx.actions.declare_file(ctx.label.name + ".cc")
    ctx.actions.run_shell(
        inputs = ctx.files.srcs,
        outputs = [unit],
        command = _CONCATENATE,
        arguments = [file.path for file in [unit] + ctx.files.srcs],
        mnemonic = "Concatenate",
    )
    return [DefaultInfo(files = depset([unit])), UnitInfo(sources = ctx.files.srcs)]

_unit = rule(implementation = _unit_impl, attrs = {"srcs": attr.label_list(allow_files = [".cc"])})

def _as_one_unit(name, srcs, visibility = None):
    sources = [src for src in srcs if src.endswith(".cc")]
    if len(sources) < 2:
        return srcs
    _unit(name = name + "_unit", srcs = sources, tags = ["manual"], visibility = visibility)
    return [name + "_unit"] + [src for src in srcs if src not in sources]

def cc_library(name, srcs = [], visibility = None, **kwargs):
    srcs = _as_one_unit(name, srcs, visibility)
    native.cc_library(name = name, srcs = srcs, visibility = visibility, **kwargs)

def cc_binary(name, srcs = [], **kwargs):
    native.cc_binary(name = name, srcs = _as_one_unit(name, srcs), **kwargs)

def cc_test(name, srcs = [], **kwargs):
    native.cc_test(name = name, srcs = _as_one_unit(name, srcs), **kwargs)
