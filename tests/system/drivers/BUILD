load("//bazel:kernel_test.bzl", "TEST_COPTS", "guest", "kernel_test")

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
    copts = TEST_COPTS,
    data = [
        "//tests/upgrade:other_flowtierd",
        "//tools/cli:flowtier",
    ],
    guests = [
        guest(
            "6.1",
            long = [],
            quick = ["DriverTrafficTest.*"],
            wires = "igb,virtio",
            without = ["*ZeroCopy*"],
        ),
        guest(
            "latest",
            long = [],
            quick = [
                "DriverTrafficTest.*/Defaults",
                "DriverRestartTest.*",
                "*ARound*/ZeroCopy",
            ],
            wires = "igb,virtio",
        ),
    ] + [
        guest(
            kernel,
            wires = wires,
            without = ["*ARound*"] + not_of_kernel + not_of_driver,
        )
        for kernel, not_of_kernel in [
            ("latest", []),
            (
                "6.1",
                ["*ZeroCopy*"],
            ),
        ]
        for wires, not_of_driver in [
            ("igb,igb", []),
            (
                "virtio,virtio",
                ["*Oversized*"],
            ),
        ]
    ],
    host = False,
    deps = [
        "//tests/lab",
        "//tests/system/harness:fixture",
        "//tests/system/harness:tunnel_fixture",
        "//tools/os",
        "@system//:absl",
        "@system//:gtest_main",
        "@system//:json",
    ],
)

# In a guest, whose kernel is sure to have these kinds of device.
kernel_test(
    name = "stacked_test",
    srcs = ["stacked_test.cc"],
    copts = TEST_COPTS,
    guests = [guest(
        "6.1",
        quick = ["*"],
    )],
    host = False,
    deps = [
        "//tests/system/harness:fixture",
        "@system//:gtest_main",
    ],
)
