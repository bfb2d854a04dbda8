# What makes the daemon look like ovs-vswitchd: its options, log and process, and main().

load("//bazel:cc.bzl", "cc_library")

cc_library(
    name = "vswitchd",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//controller:__pkg__"],
    deps = [
        "//controller/daemon",
        "//controller/frontend/ovsdb",
        "//controller/frontend/stream",
        "//controller/frontend/unixctl",
        "//datapath/base:clock",
        "//datapath/base:mutex",
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "//proto:version",
        "@system//:absl",
        "@system//:cli11",
        "@system//:spdlog",
    ],
    alwayslink = True,
)
