"""Takes the place of an @system target that is not installed, and says how to get it."""

def _missing_impl(ctx):
    fail(("{} needs the Debian package {}. `sudo ./dev build`, `test` and `lint` each install " +
          "what they need. If you install it yourself, run `bazel shutdown` afterwards.").format(
        ctx.label,
        ctx.attr.package,
    ))

missing = rule(implementation = _missing_impl, attrs = {"package": attr.string()})
