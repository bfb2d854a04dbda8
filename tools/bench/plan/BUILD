# What is to be measured: scenarios, and their rules and packets. No kernel is involved.

load("//bazel:cc.bzl", "cc_library", "cc_test")

package(
    default_testonly = True,
    default_visibility = [
        "//tools/bench:__subpackages__",
        "//tools/lab:__pkg__",
    ],
)

cc_library(
    name = "plan",
    srcs = [
        "classbench.cc",
        "edge_workloads.cc",
        "plan.cc",
        "scenario.cc",
        "stateful_workloads.cc",
        "workload.cc",
    ],
    hdrs = [
        "classbench.h",
        "edge_workloads.h",
        "plan.h",
        "scenario.h",
        "stateful_workloads.h",
        "workload.h",
    ],
    deps = [
        "//datapath/base:status_macros",
        "//tools/bench:basics",
        "//tools/frames",
        "//tools/os",
        "@system//:absl",
    ],
)

cc_test(
    name = "plan_test",
    size = "small",
    srcs = ["plan_test.cc"],
    deps = [
        ":plan",
        "//datapath/text",
        "//datapath/translate:test_pipeline",
        "//tools/bench:basics",
        "@system//:gtest_main",
    ],
)
