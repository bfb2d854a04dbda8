"""Tests that need root and a real kernel."""

def kernel_test(name, tags = [], **kwargs):
    """A cc_test that runs alone and outside the sandbox, where BPF programs cannot be loaded.

    `./dev test` runs it on the host and again in the test VM, unless it is tagged `host_only`.
    Without root it must call GTEST_SKIP.

    Tagged `flower`, it runs only in the VM: on Linux 6.1 and 6.12, with `--nic 4:64`. A plain
    `bazel test` knows nothing of that, so it must also call GTEST_SKIP where the NIC is missing.
    With `one_kernel` too, it is spared 6.1.

    Tagged `threads`, it also runs under ASan and TSan, and so must not use gRPC.

    Args:
      name: The test's name.
      tags: Further tags.
      **kwargs: Passed to cc_test.
    """
    native.cc_test(name = name, tags = tags + ["exclusive", "kernel", "local"], **kwargs)
