# Runs a packet through the tables, which gives a megaflow.

load("//bazel:cc.bzl", "cc_library", "cc_test")

package(default_visibility = [
    "//controller:__subpackages__",
    "//datapath/afxdp:__pkg__",
    "//datapath/classifier:__pkg__",
    "//datapath/packet:__pkg__",
    "//offload:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

cc_library(
    name = "translate",
    srcs = [
        "context.cc",
        "details.cc",
        "flow.cc",
        "group.cc",
        "groups.cc",
        "icmp.cc",
        "icmp.h",
        "learning.cc",
        "mask_pool.cc",
        "monitoring.cc",
        "normal.cc",
        "snooping.cc",
        "stage.cc",
        "stage_runner.cc",
        "stages.cc",
        "tracking.cc",
        "translate.cc",
        "translator.cc",
        "translator.h",
        "tunnels.cc",
    ],
    hdrs = [
        "context.h",
        "counters.h",
        "details.h",
        "flow.h",
        "group.h",
        "mask_pool.h",
        "pipeline.h",
        "stage.h",
        "stage_runner.h",
        "translate.h",
    ],
    deps = [
        "//bpf:shared",
        "//datapath/base:clock",
        "//datapath/base:mapped_file",
        "//datapath/base:mutex",
        "//datapath/classifier",
        "//datapath/conntrack",
        "//datapath/model",
        "//datapath/model:changes",
        "//datapath/packet",
        "//datapath/state",
        "@system//:absl",
    ],
)

cc_library(
    name = "test_pipeline",
    testonly = True,
    srcs = ["test_pipeline.cc"],
    hdrs = ["test_pipeline.h"],
    deps = [
        ":translate",
        "//datapath/state",
        "//datapath/text",
        "//tools/frames",
        "@system//:absl",
    ],
)

cc_test(
    name = "translate_test",
    size = "small",
    srcs = ["translate_test.cc"],
    deps = [
        ":test_pipeline",
        ":translate",
        "//datapath/text",
        "@system//:gtest_main",
    ],
)
