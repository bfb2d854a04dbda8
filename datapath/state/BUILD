# What packets teach the switch: MAC addresses, multicast groups, learned rules and tunnel paths.

load("//bazel:cc.bzl", "cc_library", "cc_test")

package(default_visibility = [
    "//controller:__subpackages__",
    "//datapath/afxdp:__pkg__",
    "//datapath/translate:__pkg__",
])

cc_library(
    name = "state",
    srcs = [
        "mac_table.cc",
        "multicast_table.cc",
        "path_cache.cc",
        "pending_rules.cc",
        "state.cc",
    ],
    hdrs = [
        "mac_table.h",
        "multicast_table.h",
        "path_cache.h",
        "pending_rules.h",
        "sighting.h",
        "state.h",
    ],
    deps = [
        "//bpf:layout",
        "//datapath/base:mapped_file",
        "//datapath/base:mutex",
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "//datapath/classifier",
        "//datapath/conntrack",
        "//datapath/model",
        "//datapath/model:changes",
        "@system//:absl",
    ],
)

cc_test(
    name = "state_test",
    size = "small",
    srcs = ["state_test.cc"],
    tags = ["threads"],
    deps = [
        ":state",
        "@system//:gtest_main",
    ],
)
