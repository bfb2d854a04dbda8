load("//bazel:cc.bzl", "cc_library")
load("//bazel:kernel_test.bzl", "TEST_COPTS", "guest", "kernel_test")

package(default_visibility = ["//tests/system/flower:__pkg__"])

cc_library(
    name = "rule_change_suite",
    testonly = True,
    srcs = ["rule_change_test.cc"],
    copts = TEST_COPTS,
    deps = [
        "//tests/system/harness:fixture",
        "@system//:absl",
    ],
    alwayslink = True,
)

# One program, so that its tests share their daemons.
kernel_test(
    name = "forwarding_test",
    srcs = [
        "daemon_exit_test.cc",
        "devices_test.cc",
        "edits_test.cc",
        "ip_traffic_test.cc",
        "malformed_test.cc",
        "outputs_test.cc",
        "placement_test.cc",
        "tampering_test.cc",
        "tap.cc",
        "tap.h",
        "workers_test.cc",
    ],
    copts = TEST_COPTS,
    guests = [
        guest("6.1"),
        guest(
            "latest",
            long = [
                "EditTest.*/Xdp",
                "HostActionTest.*/Xdp",
                "RuleChangeTest.*/Xdp",
                "IpTrafficTest.XdpCarries*",
                "IpTrafficTest.UserAlone*",
                "IpTrafficTest.PortsWithDifferent*",
            ],
            wires = "igb,virtio",
        ),
    ],
    deps = [
        ":rule_change_suite",
        "//datapath/base:status_macros",
        "//datapath/packet",
        "//offload/bpf",
        "//tests/lab",
        "//tests/system/harness:bpf_placements",
        "//tests/system/harness:fixture",
        "//tests/system/harness:traffic",
        "//tools/frames",
        "//tools/os",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
