# `./dev bench flower`: how fast flowtierd adds flower filters, against `tc -batch`.

load("//bazel:cc.bzl", "cc_binary", "cc_library", "cc_test")

package(default_testonly = True)

cc_library(
    name = "comparison",
    srcs = ["comparison.cc"],
    hdrs = ["comparison.h"],
    deps = [
        "//datapath/base:status_macros",
        "//tests/lab",
        "//tools/bench:basics",
        "//tools/os",
        "@system//:absl",
    ],
)

cc_test(
    name = "comparison_test",
    size = "small",
    srcs = ["comparison_test.cc"],
    deps = [
        ":comparison",
        "@system//:gtest_main",
    ],
)

cc_binary(
    name = "flower",
    srcs = [
        "filter_watch.cc",
        "filter_watch.h",
        "flower.cc",
        "install_rate.cc",
        "install_rate.h",
    ],
    data = ["//controller:flowtierd"],
    deps = [
        ":comparison",
        "//datapath/base:status_macros",
        "//tests/lab",
        "//tests/lab:switch",
        "//tools/bench:basics",
        "//tools/os",
        "@system//:absl",
        "@system//:cli11",
    ],
)
