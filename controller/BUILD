package(default_visibility = ["//controller:__subpackages__"])

# What has been written, and the rules for changing it. No kernel is involved.
cc_library(
    name = "config",
    srcs = [
        "config.cc",
        "impact.cc",
        "rule_timeouts.cc",
        "transaction.cc",
    ],
    hdrs = [
        "config.h",
        "errors.h",
        "impact.h",
        "rule_timeouts.h",
        "transaction.h",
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
    name = "switch",
    srcs = [
        "dataplane.cc",
        "flow_table.cc",
        "flow_views.cc",
        "packet_hub.cc",
        "switch.cc",
        "views.cc",
    ],
    hdrs = [
        "clock.h",
        "dataplane.h",
        "event_log.h",
        "flow_table.h",
        "flow_views.h",
        "packet_hub.h",
        "switch.h",
        "views.h",
        "write_history.h",
    ],
    deps = [
        ":config",
        "//controller/placement",
        "//datapath:flow",
        "//datapath:status_macros",
        "//datapath/user:workers",
        "//offload:passed_down",
        "//offload:tier",
        "//offload/bpf",
        "//offload/flower",
        "//offload/ports",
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

cc_binary(
    name = "flowtierd",
    srcs = [
        "flags.cc",
        "flags.h",
        "main.cc",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":metrics",
        ":switch",
        "//controller/api",
        "//datapath:status_macros",
        "//proto:version",
        "@system//:absl",
        "@system//:cli11",
        "@system//:spdlog",
    ],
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
