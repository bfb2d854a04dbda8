load("//bazel:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "flower",
    srcs = [
        "encode_actions.cc",
        "encode_match.cc",
        "fit.cc",
        "flower_tier.cc",
        "gates.cc",
        "hw_tier.cc",
        "installer.cc",
        "nic_table.cc",
        "outer_flows.cc",
        "probe.cc",
        "requests.cc",
        "tc_socket.cc",
        "tc_tier.cc",
    ],
    hdrs = [
        "encode.h",
        "fit.h",
        "flower_tier.h",
        "gates.h",
        "installer.h",
        "nic_table.h",
        "outer_flows.h",
        "probe.h",
        "requests.h",
        "tc_socket.h",
    ],
    visibility = [
        "//controller:__subpackages__",
        "//offload:__subpackages__",
        "//tests/fuzz:__pkg__",
        "//tools/doctor:__pkg__",
    ],
    deps = [
        "//bpf:layout",
        "//datapath:flow",
        "//datapath:posix",
        "//datapath:status_macros",
        "//offload:tier",
        "//offload/bpf",
        "//offload/journal",
        "//offload/net",
        "@system//:absl",
        "@system//:libmnl",
        "@system//:spdlog",
    ],
)

cc_test(
    name = "flower_test",
    size = "small",
    srcs = ["flower_test.cc"],
    deps = [
        ":flower",
        "//datapath:test_pipeline",
        "@system//:gtest_main",
    ],
)
