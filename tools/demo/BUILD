load("//bazel:cc.bzl", "cc_library")
load("//bazel:kernel_test.bzl", "guest", "kernel_test")

package(default_testonly = True)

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
    visibility = ["//tools/lab:__pkg__"],
    deps = [
        "//datapath/base:status_macros",
        "//tests/lab",
        "//tests/lab:switch",
        "//tools/os",
        "@system//:absl",
    ],
)

kernel_test(
    name = "demo_test",
    srcs = ["demo_test.cc"],
    data = [
        "//controller:flowtierd",
        "//tools/cli:flowtier",
        "//tools/lab:flowtier-lab",
    ],
    deps = [
        "//tests/lab",
        "//tools/os",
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
        "//tools/lab:flowtier-lab",
    ],
    guests = [
        guest(
            "6.12",
            nic = True,
        ),
        guest(
            "6.1",
            nic = True,
            quick = ["*"],
        ),
    ],
    host = False,
    deps = [
        "//tools/os",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
