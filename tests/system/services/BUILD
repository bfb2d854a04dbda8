load("//bazel:cc.bzl", "cc_library")
load("//bazel:kernel_test.bzl", "TEST_COPTS", "kernel_test")

package(default_visibility = ["//tests/system/restart:__pkg__"])

cc_library(
    name = "connections_suite",
    testonly = True,
    srcs = ["connections_test.cc"],
    copts = TEST_COPTS,
    deps = [
        "//tests/system/harness:fixture",
        "@system//:absl",
    ],
    alwayslink = True,
)

kernel_test(
    name = "services_test",
    srcs = ["services_test.cc"],
    copts = TEST_COPTS,
    data = ["//examples:security-groups/rules.txt"],
    deps = [
        ":connections_suite",
        "//tests/lab",
        "//tests/system/harness:bpf_placements",
        "//tests/system/harness:fixture",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
