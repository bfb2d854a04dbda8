# The interface that every front end calls, and the running switch behind it.

load("//bazel:cc.bzl", "cc_library", "cc_test")
load("//bazel:kernel_test.bzl", "kernel_test")

package(default_visibility = [
    "//controller/daemon:__pkg__",
    "//controller/frontend:__subpackages__",
    "//controller/vswitchd:__pkg__",
])

cc_library(
    name = "round_pacer",
    hdrs = ["round_pacer.h"],
    deps = ["@system//:absl"],
)

cc_library(
    name = "dataplane",
    srcs = [
        "build_pipeline.cc",
        "connection_store.cc",
        "dataplane.cc",
        "dataplane_views.cc",
        "explain_query.cc",
        "flow_views.cc",
        "packet_hub.cc",
        "port_changes.cc",
        "services.cc",
        "tunnel_paths.cc",
        "views.cc",
    ],
    hdrs = [
        "build_pipeline.h",
        "connection_store.h",
        "dataplane.h",
        "event_log.h",
        "explain_query.h",
        "flow_views.h",
        "packet_hub.h",
        "port_changes.h",
        "services.h",
        "tunnel_paths.h",
        "views.h",
    ],
    deps = [
        ":round_pacer",
        "//controller/bfd",
        "//controller/config",
        "//controller/export",
        "//controller/flows",
        "//controller/placement",
        "//controller/stats",
        "//controller/whole",
        "//datapath/afxdp:workers",
        "//datapath/base:clock",
        "//datapath/base:fair_mutex",
        "//datapath/base:mapped_file",
        "//datapath/base:mutex",
        "//datapath/base:status_macros",
        "//datapath/conntrack",
        "//datapath/packet",
        "//datapath/state",
        "//datapath/text",
        "//datapath/translate",
        "//offload/backend",
        "//offload/bpf",
        "//offload/netlink",
        "//offload/ports",
        "@system//:absl",
        "@system//:spdlog",
    ],
)

cc_library(
    name = "switch",
    srcs = [
        "sampler.cc",
        "switch.cc",
        "write_events.cc",
        "writer.cc",
    ],
    hdrs = [
        "sampler.h",
        "switch.h",
        "write_events.h",
        "writer.h",
    ],
    deps = [
        ":dataplane",
        "//controller/config",
        "//controller/export",
        "//controller/store",
        "//datapath/base:clock",
        "//datapath/base:fair_mutex",
        "//datapath/base:mutex",
        "//datapath/base:status_macros",
        "//datapath/translate",
        "//offload/bpf",
        "@system//:absl",
        "@system//:spdlog",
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

kernel_test(
    name = "dataplane_test",
    srcs = ["dataplane_test.cc"],
    tags = ["threads"],
    deps = [
        ":dataplane",
        "//datapath/base:clock",
        "//datapath/translate:test_pipeline",
        "//tests/lab",
        "//tests/system/harness:traffic",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

kernel_test(
    name = "switch_test",
    srcs = ["switch_test.cc"],
    tags = ["threads"],
    deps = [
        ":switch",
        "//datapath/base:status_macros",
        "//datapath/translate:test_pipeline",
        "//tests/lab",
        "//tests/system/harness:traffic",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
