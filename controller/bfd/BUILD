# Bidirectional Forwarding Detection, which tells failover whether a tunnel's far end is there.

load("//bazel:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "bfd",
    srcs = [
        "packet.cc",
        "session.cc",
        "sessions.cc",
    ],
    hdrs = [
        "packet.h",
        "session.h",
        "sessions.h",
    ],
    visibility = ["//controller/switch:__pkg__"],
    deps = [
        "//datapath/base:mapped_file",
        "//datapath/base:status_macros",
        "//datapath/model",
        "//datapath/packet",
        "@system//:absl",
    ],
)

cc_test(
    name = "session_test",
    size = "small",
    srcs = ["session_test.cc"],
    deps = [
        ":bfd",
        "@system//:gtest_main",
    ],
)
