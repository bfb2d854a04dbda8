load("//bazel:kernel_test.bzl", "guest", "kernel_test")

# Of Debian's kernels, only the latest has zero-copy for these drivers.
kernel_test(
    name = "drivers_test",
    srcs = [
        "advice_test.cc",
        "changes_test.cc",
        "fixture.cc",
        "fixture.h",
        "traffic_test.cc",
    ],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    data = [
        "//tests/upgrade:other_flowtierd",
        "//tools/cli:flowtier",
    ],
    guests = [
        guest(
            "latest",
            cases = "-*Fifty*",
            wires = "igb,virtio",
        ),
    ] + [
        guest(
            kernel,
            cases = cases,
            long = True,
            wires = wires,
        )
        for wires in [
            "igb,igb",
            "virtio,virtio",
        ]
        for kernel, cases in [
            ("latest", "-*ARound*"),
            ("6.1", "-*ARound*:*ZeroCopy*"),
        ]
    ],
    host = False,
    deps = [
        "//tests/system:fixture",
        "//tests/system:tunnel_fixture",
        "//tools/lab",
        "@system//:absl",
        "@system//:gtest_main",
        "@system//:json",
    ],
)
