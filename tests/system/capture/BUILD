load("//bazel:cc.bzl", "cc_library")
load("//bazel:kernel_test.bzl", "TEST_COPTS", "WITH_SIMULATED_NIC", "kernel_test")

cc_library(
    name = "capture_suite",
    testonly = True,
    srcs = [
        "capture.cc",
        "capture_test.cc",
    ],
    hdrs = ["capture.h"],
    copts = TEST_COPTS,
    deps = [
        "//datapath/text",
        "//proto:codec",
        "//tests/system/harness:fixture",
        "//tests/system/harness:tunnel_fixture",
        "@system//:absl",
    ],
    alwayslink = True,
)

kernel_test(
    name = "capture_test",
    srcs = ["capture_limits_test.cc"],
    copts = TEST_COPTS,
    data = ["//tools/cli:flowtier"],
    deps = [
        ":capture_suite",
        "//tests/lab",
        "//tests/system/harness:bpf_placements",
        "//tools/os",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

kernel_test(
    name = "flower_capture_test",
    srcs = ["hw_capture_test.cc"],
    copts = TEST_COPTS,
    guests = WITH_SIMULATED_NIC,
    host = False,
    deps = [
        ":capture_suite",
        "//tests/system/harness:fixture",
        "//tests/system/harness:flower_placements",
        "@system//:gtest_main",
    ],
)
