"""Tests that need root and a real kernel: the host's, or one in the test VM."""

load(":cc.bzl", "cc_test")

# These tests spend their time waiting for the daemon, and compile in half the time unoptimised.
TEST_COPTS = ["-O0", "-U_FORTIFY_SOURCE"]

def guest(kernel, nic = False, wires = None, quick = [], long = ["*"], without = []):
    """A guest to run a test in. Cases are named by googletest's patterns.

    Args:
      kernel: As `./dev vm --kernel`.
      nic: Whether it has the simulated NIC.
      wires: As `./dev vm --wires`.
      quick: The cases that `./dev test` runs there.
      long: The cases that `./dev test --all` runs there in a second boot, if they are not quick.
      without: The cases that cannot run there.

    Returns:
      An element of `guests`.
    """
    options = ["--kernel", kernel] + (["--nic", "4:64"] if nic else [])
    return struct(
        suffix = kernel + ("_" + wires.replace(",", "_") if wires else ""),
        options = options + (["--wires", wires] if wires else []),
        quick = quick,
        long = long,
        without = without,
    )

# For a test of `tc` or `hw` that has no quick cases.
WITH_SIMULATED_NIC = [guest("6.12", nic = True), guest("6.1", nic = True)]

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

# buildifier: disable=unnamed-macro
def vm_tests(test, guests):
    """Declares the tests TEST_KERNEL[_WIRES] and TEST_KERNEL[_WIRES]_long, as each guest has them.

    Args:
      test: The test that they run.
      guests: Results of `guest`.
    """
    for each in guests:
        boots = [("", each.quick, each.without)] if each.quick else []
        if each.long and each.quick != ["*"]:
            boots.append(("_long", each.long, each.quick + each.without))
        for ending, wanted, unwanted in boots:
            _vm_test(
                name = test + "_" + each.suffix + ending,
                size = "enormous",
                cases = ":".join(wanted) + "-" + ":".join(unwanted),
                data = ["//tests/nic:module_sources"] if "--nic" in each.options else [],
                options = each.options,
                tags = ["cpu:2", "kernel", "local", "vm"] + (["slow"] if ending else []),
                test = test,
            )

def kernel_test(name, host = True, guests = [], tags = [], **kwargs):
    """A cc_test that runs outside the sandbox, where BPF programs cannot be loaded.

    It runs beside others, so it keeps to namespaces of its own. It must call GTEST_SKIP without
    root, or without the devices that its guests have.

    Args:
      name: The test's name.
      host: Whether it runs on the host.
      guests: The guests that it runs in; see `guest`.
      tags: With `threads`, it also runs under ASan and TSan, and so must not use gRPC.
      **kwargs: Passed to cc_test.
    """
    tags = tags + ["kernel", "local"] + ([] if host else ["manual"])
    cc_test(name = name, size = "large", tags = tags, **kwargs)
    vm_tests(name, guests)
