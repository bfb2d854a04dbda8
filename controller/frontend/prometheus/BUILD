# Serves metrics.

load("//bazel:cc.bzl", "cc_library")

package(default_visibility = ["//controller/daemon:__pkg__"])

cc_library(
    name = "prometheus",
    srcs = ["metrics.cc"],
    hdrs = ["metrics.h"],
    deps = [
        "//controller/switch",
        "//proto:version",
        "@system//:absl",
        "@system//:prometheus",
    ],
)
