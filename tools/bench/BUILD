# The benchmarks. `flowtier bench` is made of the packages plan, rig, subjects and runner.

load("//bazel:cc.bzl", "cc_binary", "cc_library")
load("//bazel:kernel_test.bzl", "guest", "kernel_test")

package(
    default_testonly = True,
    default_visibility = ["//tools/bench:__subpackages__"],
)

exports_files(
    ["wire_layout.h"],
    visibility = ["//tools/bench/rig:__pkg__"],
)

cc_library(
    name = "basics",
    hdrs = [
        "flows.h",
        "spread.h",
        "wire_layout.h",
    ],
    deps = [
        "//tools/frames",
        "@system//:absl",
    ],
)

cc_binary(
    name = "restart",
    srcs = ["restart.cc"],
    data = [
        "//controller:flowtier-vswitchd",
        "//controller:flowtierd",
    ],
    deps = [
        ":basics",
        "//datapath/base:status_macros",
        "//tests/lab",
        "//tests/lab:switch",
        "//tools/os",
        "@system//:absl",
        "@system//:cli11",
    ],
)

kernel_test(
    name = "bench_test",
    srcs = ["bench_test.cc"],
    data = [
        "//controller:flowtierd",
        "//tools/cli:flowtier",
        "//tools/lab:flowtier-lab",
    ],
    guests = [guest(
        "6.12",
        long = ["BenchTest.Geneve*"],
    )],
    deps = [
        ":basics",
        "//tests/lab",
        "//tools/bench/rig",
        "//tools/bench/runner",
        "@system//:absl",
        "@system//:gtest_main",
        "@system//:protobuf",
    ],
)
