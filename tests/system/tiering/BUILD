load("//bazel:cc.bzl", "cc_library")
load("//bazel:kernel_test.bzl", "TEST_COPTS", "guest", "kernel_test")

cc_library(
    name = "tiering_suite",
    testonly = True,
    srcs = ["tiering_test.cc"],
    copts = TEST_COPTS,
    deps = [
        "//proto:codec",
        "//tests/system/harness:fixture",
        "@system//:absl",
    ],
    alwayslink = True,
)

# What the controller decides is the same on every kernel.
kernel_test(
    name = "tiering_test",
    srcs = [
        "ahead_test.cc",
        "explain_test.cc",
        "metrics_test.cc",
    ],
    copts = TEST_COPTS,
    deps = [
        ":tiering_suite",
        "//tests/system/harness:bpf_placements",
        "//tests/system/harness:fixture",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

kernel_test(
    name = "flower_tiering_test",
    srcs = [
        "flower_placement_test.cc",
        "tier_table_test.cc",
    ],
    copts = TEST_COPTS,
    data = ["//:docs/tiers.md"],
    guests = [guest(
        "6.12",
        nic = True,
    )],
    host = False,
    deps = [
        ":tiering_suite",
        "//tests/system/harness:fixture",
        "//tests/system/harness:flower_placements",
        "//tests/system/harness:tunnel_fixture",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
