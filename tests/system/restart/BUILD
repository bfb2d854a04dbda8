load("//bazel:cc.bzl", "cc_library")
load("//bazel:kernel_test.bzl", "TEST_COPTS", "WITH_SIMULATED_NIC", "guest", "kernel_test")

cc_library(
    name = "restart_suite",
    testonly = True,
    srcs = ["restart_test.cc"],
    copts = TEST_COPTS,
    data = ["//tests/upgrade:other_flowtierd"],
    deps = [
        "//offload/bpf",
        "//tests/lab",
        "//tests/system/harness:fixture",
        "@system//:absl",
    ],
    alwayslink = True,
)

kernel_test(
    name = "durability_test",
    srcs = [
        "access_test.cc",
        "durability_test.cc",
    ],
    copts = TEST_COPTS,
    data = ["//tools/cli:flowtier"],
    guests = [guest(
        "latest",
        long = ["RestartTest.*/Bpf"],
        wires = "igb,virtio",
    )],
    deps = [
        ":restart_suite",
        "//tests/lab",
        "//tests/system/harness:bpf_placements",
        "//tests/system/harness:calls",
        "//tests/system/harness:fixture",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

# Linux 6.1 replaces tc programs as filters, and 6.12 by tcx.
kernel_test(
    name = "flower_restart_test",
    guests = WITH_SIMULATED_NIC,
    host = False,
    deps = [
        ":restart_suite",
        "//tests/system/harness:flower_placements",
        "@system//:gtest_main",
    ],
)
