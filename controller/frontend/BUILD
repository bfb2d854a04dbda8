# What the front ends share.

load("//bazel:cc.bzl", "cc_library")

cc_library(
    name = "continuation",
    hdrs = ["continuation.h"],
    visibility = [":__subpackages__"],
    deps = [
        "//controller/config",
        "//controller/switch",
        "//datapath/base:status_macros",
        "//proto:api",
        "//proto:codec",
    ],
)
