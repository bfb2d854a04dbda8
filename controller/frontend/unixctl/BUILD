# The commands of ovs-appctl.

load("//bazel:cc.bzl", "cc_library")

cc_library(
    name = "unixctl",
    srcs = glob(["*.cc"]),
    hdrs = ["commands.h"],
    visibility = [
        "//controller/vswitchd:__pkg__",
        "//tests/fuzz:__pkg__",
    ],
    deps = [
        "//controller/config",
        "//controller/frontend/openflow",
        "//controller/frontend/openflow/codec",
        "//controller/frontend/stream:json_rpc",
        "//controller/switch",
        "//datapath/base:status_macros",
        "//datapath/text",
        "//offload/netlink",
        "@system//:absl",
    ],
)
