# Parses and edits frames.

load("//bazel:cc.bzl", "cc_library", "cc_test")

package(default_visibility = [
    "//controller:__subpackages__",
    "//datapath/afxdp:__pkg__",
    "//datapath/conntrack:__pkg__",
    "//datapath/translate:__pkg__",
    "//offload:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "packet",
    srcs = [
        "edit.cc",
        "membership.cc",
        "packet.cc",
        "too_big.cc",
    ],
    hdrs = [
        "edit.h",
        "membership.h",
        "packet.h",
        "too_big.h",
    ],
    deps = [
        "//datapath/base:wire",
        "//datapath/model",
        "@system//:absl",
    ],
)

cc_test(
    name = "packet_test",
    size = "small",
    srcs = [
        "membership_test.cc",
        "packet_test.cc",
    ],
    deps = [
        ":packet",
        "//datapath/text",
        "//datapath/translate:test_pipeline",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
