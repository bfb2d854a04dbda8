load("//bazel:cc.bzl", "cc_library")
load("//bazel:kernel_test.bzl", "TEST_COPTS", "guest", "kernel_test")

package(default_visibility = ["//tests/system/flower:__pkg__"])

cc_library(
    name = "reference",
    testonly = True,
    srcs = [
        "conversations.cc",
        "open_vswitch.cc",
        "random_rule.cc",
        "random_rule.h",
        "scenario.cc",
    ],
    hdrs = [
        "conversations.h",
        "open_vswitch.h",
        "scenario.h",
    ],
    copts = TEST_COPTS,
    data = ["//examples:security-groups/rules.txt"],
    deps = [
        "//datapath/model",
        "//tests/lab",
        "//tests/system/harness:fixture",
        "//tests/system/harness:traffic",
        "//tools/frames",
        "@system//:absl",
    ],
)

# Suites that run in whichever placements a program defines (suite_placements.h).
cc_library(
    name = "comparison_suite",
    testonly = True,
    srcs = ["comparison_test.cc"],
    copts = TEST_COPTS,
    deps = [
        ":reference",
        "//tests/system/harness:fixture",
        "@system//:absl",
    ],
    alwayslink = True,
)

kernel_test(
    name = "comparison_test",
    guests = [
        guest("6.1"),
        guest(
            "latest",
            long = [
                "*/Xdp",
                "*Random*/MixedHooks",
            ],
            wires = "igb,virtio,igb,virtio",
        ),
    ],
    deps = [
        ":comparison_suite",
        "//tests/system/harness:bpf_placements",
        "@system//:gtest_main",
    ],
)
