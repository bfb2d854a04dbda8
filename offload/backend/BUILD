# Assembles the programs, workers, ports and tiers.

load("//bazel:cc.bzl", "cc_library")

package(default_visibility = ["//controller/switch:__pkg__"])

cc_library(
    name = "backend",
    srcs = ["backend.cc"],
    hdrs = ["backend.h"],
    deps = [
        "//datapath/afxdp:workers",
        "//datapath/base:status_macros",
        "//offload:tier",
        "//offload/bpf",
        "//offload/flower",
        "//offload/ports",
    ],
)
