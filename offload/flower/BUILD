load("//bazel:cc.bzl", "cc_library", "cc_test")

package(default_visibility = [
    "//offload/backend:__pkg__",
    "//offload/ports:__pkg__",
    "//tests:__subpackages__",
    "//tools/doctor:__pkg__",
])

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
        "passed_down.cc",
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
        "passed_down.h",
        "probe.h",
        "requests.h",
        "tc_socket.h",
    ],
    deps = [
        "//datapath/base:mutex",
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "//datapath/model",
        "//datapath/packet",
        "//datapath/translate",
        "//offload:tier",
        "//offload/bpf",
        "//offload/netlink",
        "//offload/restart",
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
        "//datapath/translate:test_pipeline",
        "@system//:gtest_main",
    ],
)
