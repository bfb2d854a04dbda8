# What an operator does with the command line, shown with hosts' own stacks and stock collectors.

load("//bazel:kernel_test.bzl", "guest", "vm_tests")
load("//bazel:script_test.bzl", "script_test")

[
    script_test(
        name = name + "_test",
        size = "large",
        src = name + "_test.py",
        cases = "*-Bonds.*",
        data = [
            "node.py",
            "//:manual",
            "//controller:flowtierd",
            "//tests/openvswitch:collector.py",
            "//tests/openvswitch:lab.py",
            "//tools/cli:flowtier",
        ],
        tags = [
            "kernel",
            "local",
        ],
    )
    for name in [
        "apply",
        "monitoring",
        "ports",
    ]
]

# Only a guest's kernel is sure to have bonds.
vm_tests(
    guests = [guest(
        "6.12",
        long = ["Bonds.*"],
    )],
    test = "ports_test",
)
