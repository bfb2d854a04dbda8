# What has been written, and the rules for changing it. No kernel is involved.

load("//bazel:cc.bzl", "cc_library", "cc_test")

package(default_visibility = [
    "//controller/flows:__pkg__",
    "//controller/frontend:__subpackages__",
    "//controller/stats:__pkg__",
    "//controller/store:__pkg__",
    "//controller/switch:__pkg__",
    "//controller/whole:__pkg__",
])

cc_library(
    name = "config",
    srcs = [
        "config.cc",
        "flow_summary.cc",
        "impact.cc",
        "rule_changes.cc",
        "rule_timeouts.cc",
        "transaction.cc",
        "transaction_rebase.cc",
        "transaction_resources.cc",
        "validation.cc",
    ],
    hdrs = [
        "config.h",
        "errors.h",
        "flow_summary.h",
        "impact.h",
        "rule_changes.h",
        "rule_set.h",
        "rule_timeouts.h",
        "transaction.h",
        "validation.h",
        "write_history.h",
    ],
    deps = [
        "//datapath/base:memory_limits",
        "//datapath/base:mutex",
        "//datapath/base:status_macros",
        "//datapath/model",
        "//datapath/text",
        "//datapath/translate",
        "//offload:tier",
        "@system//:absl",
    ],
)

cc_library(
    name = "entity_codec",
    srcs = ["entity_codec.cc"],
    hdrs = ["entity_codec.h"],
    deps = [
        ":config",
        "//datapath/base:status_macros",
        "//proto:api",
        "@system//:absl",
    ],
)

cc_test(
    name = "transaction_test",
    size = "small",
    srcs = [
        "transaction_rebase_test.cc",
        "transaction_test.cc",
    ],
    deps = [
        ":config",
        "//datapath/base:status_macros",
        "//datapath/text",
        "//datapath/translate:test_pipeline",
        "@system//:gtest_main",
    ],
)

cc_test(
    name = "impact_test",
    size = "small",
    srcs = ["impact_test.cc"],
    deps = [
        ":config",
        "//datapath/translate:test_pipeline",
        "@system//:gtest_main",
    ],
)
