load("//bazel:kernel_test.bzl", "kernel_test")

cc_library(
    name = "demo",
    srcs = [
        "all_tiers.cc",
        "all_tiers.h",
        "console.cc",
        "console.h",
        "demo.cc",
    ],
    hdrs = ["demo.h"],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        "//datapath:status_macros",
        "//tools/lab",
        "//tools/lab:switch",
        "@system//:absl",
    ],
)

kernel_test(
    name = "demo_test",
    srcs = ["demo_test.cc"],
    data = [
        "//controller:flowtierd",
        "//tools/cli:flowtier",
    ],
    tags = ["host_only"],
    deps = [
        "//tools/lab",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

kernel_test(
    name = "all_tiers_test",
    srcs = ["all_tiers_test.cc"],
    data = [
        "//controller:flowtierd",
        "//tools/cli:flowtier",
    ],
    tags = ["flower"],
    deps = [
        "//tools/lab",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
