"""Tests that need root and a real kernel: the host's, or one in the test VM."""

load(":cc.bzl", "cc_test")

def guest(kernel, nic = False, wires = None, cases = None, long = False):
    """A guest to run a test in.

    Args:
      kernel: As `./dev vm --kernel`.
      nic: Whether it has the simulated NIC.
      wires: As `./dev vm --wires`.
      cases: A googletest filter, if it is to run only some.
      long: Whether it is left to `./dev test --all`.

    Returns:
      An element of `guests`.
    """
    options = ["--kernel", kernel] + (["--nic", "4:64"] if nic else [])
    return struct(
        suffix = "_".join([kernel] + ([wires.replace(",", "_")] if wires else []) + (["long"] if long and cases else [])),
        options = options + (["--wires", wires] if wires else []),
        cases = cases or "*",
        long = long,
    )

def _vm_test_impl(ctx):
    script = ctx.actions.declare_file(ctx.label.name)
    words = [ctx.file._launcher.short_path, ctx.executable.test.short_path, ctx.attr.cases]
    command = " ".join(["'%s'" % word for word in words + ctx.attr.options])
    ctx.actions.write(script, "#!/bin/sh\nexec %s\n" % command, is_executable = True)
    runfiles = ctx.runfiles([ctx.executable.test] + ctx.files._guest + ctx.files.data)
    return [DefaultInfo(
        executable = script,
        runfiles = runfiles.merge(ctx.attr.test[DefaultInfo].default_runfiles),
    )]

_vm_test = rule(
    implementation = _vm_test_impl,
    attrs = {
        "cases": attr.string(),
        "data": attr.label_list(allow_files = True),
        "options": attr.string_list(),
        "test": attr.label(executable = True, cfg = "target"),
        "_guest": attr.label(default = "//tests/vm:guest_files"),
        "_launcher": attr.label(default = "//tests/vm:run_test", allow_single_file = True),
    },
    test = True,
)

def vm_tests(name, guests):
    """Declares a test NAME_KERNEL or NAME_KERNEL_WIRES for each guest, which runs test NAME there.

    Args:
      name: The test to run.
      guests: Results of `guest`.
    """
    for each in guests:
        _vm_test(
            name = name + "_" + each.suffix,
            size = "enormous",  # Bazel starts these first.
            cases = each.cases,
            data = ["//tests/nic:module_sources"] if "--nic" in each.options else [],
            options = each.options,
            tags = ["kernel", "local", "vm"] + (["long"] if each.long else []),
            test = name,
        )

def kernel_test(name, host = True, guests = [], tags = [], **kwargs):
    """A cc_test that runs outside the sandbox, where BPF programs cannot be loaded.

    It runs beside others, so it keeps to namespaces of its own. It must call GTEST_SKIP without
    root, or without the devices that its guests have.

    Args:
      name: The test's name.
      host: Whether it runs on the host.
      guests: The guests that it runs in; see `guest`.
      tags: With `long`, it is left to `./dev test --all` on the host. With `threads`, it also runs
        under ASan and TSan, and so must not use gRPC.
      **kwargs: Passed to cc_test.
    """
    tags = tags + ["kernel", "local"] + ([] if host else ["manual"])
    cc_test(name = name, size = "large", tags = tags, **kwargs)
    vm_tests(name, guests)
