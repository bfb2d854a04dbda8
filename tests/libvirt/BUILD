# Guests under the real libvirtd and QEMU.

load("//bazel:script_test.bzl", "script_test")

script_test(
    name = "libvirt_test",
    size = "large",
    src = "libvirt_test.py",
    data = [
        "//controller:flowtier-vswitchd",
        "//controller:flowtierd",
        "//tests/openvswitch:lab.py",
        "//tests/vm:guest_files",
        "//tools/cli:flowtier",
    ],
    tags = [
        "cpu:2",
        "external",  # Never cached, since it reads the manual and the example from the source tree.
        "kernel",
        "local",
        "slow",
    ],
)
