# Collects counters, and keeps them exact.

load("//bazel:cc.bzl", "cc_library")

package(default_visibility = ["//controller/switch:__pkg__"])

cc_library(
    name = "stats",
    srcs = [
        "accounts.cc",
        "map_counters.cc",
    ],
    hdrs = [
        "accounts.h",
        "map_counters.h",
    ],
    deps = [
        "//controller/config",
        "//datapath/afxdp:workers",
        "//datapath/base:posix",
        "//offload/bpf",
        "//offload/restart",
        "@system//:absl",
    ],
)
