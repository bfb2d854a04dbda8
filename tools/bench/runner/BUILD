# Runs scenarios, takes the measurements, and formats the report.

load("//bazel:cc.bzl", "cc_library")
load("//bazel:kernel_test.bzl", "kernel_test")

package(
    default_testonly = True,
    default_visibility = [
        "//tools/bench:__subpackages__",
        "//tools/lab:__pkg__",
    ],
)

cc_library(
    name = "runner",
    srcs = [
        "connection_measures.cc",
        "formats.cc",
        "html.cc",
        "measures.cc",
        "results.cc",
        "runner.cc",
        "sample.cc",
        "usage.cc",
    ],
    hdrs = [
        "connection_measures.h",
        "formats.h",
        "html.h",
        "measures.h",
        "results.h",
        "runner.h",
        "sample.h",
        "usage.h",
    ],
    deps = [
        "//datapath/base:status_macros",
        "//tests/lab",
        "//tools/bench:basics",
        "//tools/bench/plan",
        "//tools/bench/rig",
        "//tools/bench/subjects",
        "//tools/os",
        "@system//:absl",
        "@system//:protobuf",
    ],
)

kernel_test(
    name = "connection_measures_test",
    srcs = ["connection_measures_test.cc"],
    data = ["//controller:flowtierd"],
    deps = [
        ":runner",
        "//tools/bench/rig",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
