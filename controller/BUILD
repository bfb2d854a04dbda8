load("//bazel:cc.bzl", "cc_binary", "cc_library", "cc_test")
load("//bazel:kernel_test.bzl", "kernel_test")

package(default_visibility = ["//controller:__subpackages__"])

# What has been written, and the rules for changing it. No kernel is involved.
cc_library(
    name = "config",
    srcs = [
        "config.cc",
        "impact.cc",
        "rule_timeouts.cc",
        "transaction.cc",
        "transaction_resources.cc",
    ],
    hdrs = [
        "config.h",
        "errors.h",
        "impact.h",
        "rule_set.h",
        "rule_timeouts.h",
        "transaction.h",
        "write_history.h",
    ],
    deps = [
        "//datapath:flow",
        "//datapath:status_macros",
        "//datapath/text",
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
        "//proto:api",
        "@system//:absl",
    ],
)

cc_library(
    name = "round_pacer",
    hdrs = ["round_pacer.h"],
    deps = ["@system//:absl"],
)

cc_library(
    name = "two_stages",
    hdrs = ["two_stages.h"],
    deps = ["@system//:absl"],
)

cc_library(
    name = "slab",
    hdrs = ["slab.h"],
)

cc_library(
    name = "dataplane",
    srcs = [
        "accounts.cc",
        "dataplane.cc",
        "explain_query.cc",
        "flow_table.cc",
        "flow_views.cc",
        "inheritance.cc",
        "map_counters.cc",
        "packet_hub.cc",
        "services.cc",
        "views.cc",
    ],
    hdrs = [
        "accounts.h",
        "dataplane.h",
        "event_log.h",
        "explain_query.h",
        "flow_table.h",
        "flow_views.h",
        "inheritance.h",
        "map_counters.h",
        "packet_hub.h",
        "services.h",
        "views.h",
    ],
    deps = [
        ":config",
        ":round_pacer",
        ":slab",
        "//controller/placement",
        "//controller/whole",
        "//datapath:clock",
        "//datapath:flow",
        "//datapath:prefetch",
        "//datapath:status_macros",
        "//datapath/state",
        "//datapath/text",
        "//datapath/user:workers",
        "//offload:passed_down",
        "//offload:tier",
        "//offload/bpf",
        "//offload/flower",
        "//offload/journal",
        "//offload/net",
        "//offload/ports",
        "@system//:absl",
        "@system//:libbpf",
        "@system//:spdlog",
    ],
)

cc_library(
    name = "switch",
    srcs = [
        "switch.cc",
    ],
    hdrs = [
        "switch.h",
    ],
    deps = [
        ":config",
        ":dataplane",
        "//controller/store",
        "//datapath:clock",
        "//datapath:status_macros",
        "@system//:absl",
        "@system//:spdlog",
    ],
)

cc_library(
    name = "metrics",
    srcs = ["metrics.cc"],
    hdrs = ["metrics.h"],
    deps = [
        ":switch",
        "//proto:version",
        "@system//:absl",
        "@system//:prometheus",
    ],
)

cc_library(
    name = "main",
    srcs = [
        "config_file.cc",
        "config_file.h",
        "flags.cc",
        "flags.h",
        "main.cc",
    ],
    visibility = ["//tests/upgrade:__pkg__"],
    deps = [
        ":metrics",
        ":switch",
        "//controller/api",
        "//datapath:status_macros",
        "//datapath/text",
        "//proto:version",
        "@system//:absl",
        "@system//:cli11",
        "@system//:spdlog",
        "@system//:systemd",
    ],
    alwayslink = True,
)

cc_binary(
    name = "flowtierd",
    visibility = ["//visibility:public"],
    deps = [":main"],
)

cc_test(
    name = "transaction_test",
    size = "small",
    srcs = ["transaction_test.cc"],
    deps = [
        ":config",
        "//datapath:test_pipeline",
        "@system//:gtest_main",
    ],
)

cc_test(
    name = "impact_test",
    size = "small",
    srcs = ["impact_test.cc"],
    deps = [
        ":config",
        "//datapath:test_pipeline",
        "@system//:gtest_main",
    ],
)

cc_test(
    name = "round_pacer_test",
    size = "small",
    srcs = ["round_pacer_test.cc"],
    deps = [
        ":round_pacer",
        "@system//:gtest_main",
    ],
)

cc_test(
    name = "two_stages_test",
    size = "small",
    srcs = ["two_stages_test.cc"],
    deps = [
        ":two_stages",
        "@system//:gtest_main",
    ],
)

cc_test(
    name = "slab_test",
    size = "small",
    srcs = ["slab_test.cc"],
    deps = [
        ":slab",
        "@system//:gtest_main",
    ],
)

kernel_test(
    name = "dataplane_test",
    srcs = ["dataplane_test.cc"],
    tags = ["threads"],
    deps = [
        ":dataplane",
        "//datapath:clock",
        "//datapath:test_pipeline",
        "//tests/system:traffic",
        "//tools/lab",
        "@system//:gtest_main",
    ],
)
