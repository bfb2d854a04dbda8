load("//bazel:cc.bzl", "cc_library")

cc_library(
    name = "frames",
    srcs = ["frames.cc"],
    hdrs = ["frames.h"],
    visibility = ["//visibility:public"],
    deps = ["@system//:absl"],
)
