load("//bazel:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "decode",
    srcs = ["decode.cc"],
    hdrs = ["decode.h"],
    visibility = ["//tests/fuzz:__pkg__"],
    deps = [
        "//controller:config",
        "//controller:entity_codec",
        "//controller:two_stages",
        "//datapath:status_macros",
        "//proto:api",
        "//proto:codec",
        "//proto:scratch",
        "@system//:absl",
    ],
)

cc_library(
    name = "quota",
    srcs = ["quota.cc"],
    hdrs = ["quota.h"],
    deps = [
        "//datapath:clock",
        "@system//:absl",
    ],
)

cc_test(
    name = "quota_test",
    size = "small",
    srcs = ["quota_test.cc"],
    deps = [
        ":quota",
        "@system//:gtest_main",
    ],
)

cc_library(
    name = "api",
    srcs = [
        "encode.cc",
        "encode.h",
        "server.cc",
        "service.cc",
        "stalls.cc",
        "stalls.h",
    ],
    hdrs = [
        "server.h",
        "service.h",
    ],
    visibility = ["//controller:__pkg__"],
    deps = [
        ":decode",
        ":quota",
        "//controller:entity_codec",
        "//controller:switch",
        "//datapath:status_macros",
        "//datapath/state",
        "//offload/bpf",
        "//proto:api",
        "//proto:codec",
        "//proto:scratch",
        "//proto:version",
        "@system//:absl",
        "@system//:grpc",
    ],
)
