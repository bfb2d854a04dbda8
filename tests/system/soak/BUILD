load("//bazel:cc.bzl", "cc_library")
load("//bazel:kernel_test.bzl", "TEST_COPTS", "guest", "kernel_test")

cc_library(
    name = "soak_suite",
    testonly = True,
    srcs = [
        "agent.cc",
        "agent.h",
        "soak_test.cc",
    ],
    copts = TEST_COPTS,
    deps = [
        "//tests/system/harness:fixture",
        "//tests/system/harness:kernel_maps",
        "//tests/system/harness:traffic",
        "//tools/client",
        "@system//:absl",
    ],
    alwayslink = True,
)

kernel_test(
    name = "soak_test",
    deps = [
        ":soak_suite",
        "//tests/system/harness:bpf_placements",
        "@system//:gtest_main",
    ],
)

kernel_test(
    name = "flower_soak_test",
    guests = [guest(
        "6.12",
        nic = True,
    )],
    host = False,
    deps = [
        ":soak_suite",
        "//tests/system/harness:flower_placements",
        "@system//:gtest_main",
    ],
)
