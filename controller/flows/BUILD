# The cached flows: their revalidation, expiry and recovery after a restart.

load("//bazel:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//controller/switch:__pkg__"])

cc_library(
    name = "flows",
    srcs = [
        "flow_table.cc",
        "recovery.cc",
        "revalidation.cc",
        "rounds.cc",
    ],
    hdrs = [
        "flow_table.h",
        "port_index.h",
        "recovery.h",
        "stage_graph.h",
        "summary_table.h",
    ],
    deps = [
        "//controller/config",
        "//controller/placement",
        "//datapath/afxdp:workers",
        "//datapath/base:clock",
        "//datapath/base:fair_mutex",
        "//datapath/base:memory_limits",
        "//datapath/base:prefetch",
        "//datapath/base:slab",
        "//datapath/state",
        "//datapath/translate",
        "//offload:tier",
        "@system//:absl",
    ],
)

cc_test(
    name = "flow_table_test",
    size = "small",
    srcs = [
        "fake_tier.h",
        "flow_table_test.cc",
    ],
    deps = [
        ":flows",
        "//datapath/translate:test_pipeline",
        "//offload:tier",
        "@system//:gtest_main",
    ],
)
