load("//bazel:kernel_test.bzl", "kernel_test")

# These tests spend their time waiting for the daemon, and compile in half the time unoptimised.
TEST_COPTS = [
    "-O0",
    "-U_FORTIFY_SOURCE",
]

cc_library(
    name = "traffic",
    testonly = True,
    srcs = [
        "must.cc",
        "traffic.cc",
    ],
    hdrs = [
        "must.h",
        "traffic.h",
    ],
    deps = [
        "//tools/frames",
        "//tools/lab",
        "@system//:absl",
        "@system//:gtest",
    ],
)

cc_library(
    name = "reference",
    testonly = True,
    srcs = [
        "dice.h",
        "open_vswitch.cc",
        "random_rule.cc",
        "random_rule.h",
        "scenario.cc",
    ],
    hdrs = [
        "open_vswitch.h",
        "scenario.h",
    ],
    deps = [
        ":traffic",
        "//datapath:rule",
        "//tools/frames",
        "//tools/lab",
        "@system//:absl",
    ],
)

cc_library(
    name = "fixture",
    testonly = True,
    srcs = [
        "fixture.cc",
        "requests.cc",
        "stack_listener.cc",
        "testbed.cc",
    ],
    hdrs = [
        "fixture.h",
        "requests.h",
        "stack_listener.h",
        "testbed.h",
    ],
    copts = TEST_COPTS,
    data = ["//controller:flowtierd"],
    deps = [
        ":traffic",
        "//datapath:rule",
        "//datapath/text",
        "//proto:api",
        "//proto:codec",
        "//tools/client",
        "//tools/frames",
        "//tools/lab",
        "@system//:absl",
        "@system//:gtest",
    ],
)

kernel_test(
    name = "comparison_test",
    srcs = ["comparison_test.cc"],
    copts = TEST_COPTS,
    deps = [
        ":fixture",
        ":reference",
        "@system//:absl",
        "@system//:gtest_main",
    ],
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
        "rule_change_test.cc",
        "stream.cc",
        "stream.h",
        "tampering_test.cc",
        "tap.cc",
        "tap.h",
        "workers_test.cc",
    ],
    copts = TEST_COPTS,
    deps = [
        ":fixture",
        ":traffic",
        "//datapath:status_macros",
        "//tools/frames",
        "//tools/lab",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

kernel_test(
    name = "api_test",
    srcs = [
        "calls.cc",
        "calls.h",
        "packets_test.cc",
        "ports_test.cc",
        "startup_test.cc",
        "stock_client_test.cc",
        "watch_test.cc",
        "write_test.cc",
    ],
    copts = TEST_COPTS,
    deps = [
        ":fixture",
        "//datapath:status_macros",
        "//tools/client",
        "//tools/lab",
        "@system//:absl",
        "@system//:grpc",
        "@system//:gtest_main",
    ],
)
