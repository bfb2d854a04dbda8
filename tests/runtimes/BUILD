# The CNI plugin under real container runtimes.

load("//bazel:script_test.bzl", "script_test")

[
    script_test(
        name = name + "_test",
        size = "large",
        src = name + "_test.py",
        data = [
            "images.py",
            "//controller:flowtierd",
            "//tests/openvswitch:lab.py",
            "//tools/cli:flowtier",
            "//tools/cni:flowtier",
        ],
        tags = [
            "cpu:2",
            "kernel",
            "local",
            "slow",
        ],
    )
    for name in [
        "kubernetes",
        "podman",
    ]
]
